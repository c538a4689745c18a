import { useAnswer } from "./api";
import { causeStyle, causeTitle } from "./causes";
import { Namespaces, NoMatch } from "./filter";
import { cardSize, Meter, NodeCard } from "./nodecard";
import { filterOf, go, isFiltered, type Route } from "./route";
import type { Node, NodeGroup, NodeMap, Placement } from "./types";
import { useViewport, visibleRows } from "./viewport";
import { Badge, Command, choose, count, Empty, Loading } from "./widgets";

type Row = { key: string; group: NodeGroup; nodes?: Node[] };

const headingHeight = 48;

function rowsOf(groups: NodeGroup[], columns: number): Row[] {
  return groups.flatMap((group) => [
    { key: group.name, group },
    ...Array.from({ length: Math.ceil(group.nodes.length / columns) }, (_, i) => ({
      key: `${group.name}/${i}`,
      group,
      nodes: group.nodes.slice(i * columns, (i + 1) * columns),
    })),
  ]);
}

export function NodesView({ route }: { route: Route }) {
  const { group, resource } = route;
  const { data, error } = useAnswer("nodes", { ...filterOf(route), group, resource }, { keep: true });
  const placement = useAnswer("placement", route.pod ? { pod: route.pod } : undefined).data;
  if (!data) {
    return error ? <Empty title="The nodes cannot be shown">{error}</Empty> : <Loading>Reading the nodes…</Loading>;
  }
  return (
    <section class="view">
      <Namespaces names={data.namespaces ?? []} />
      <Toolbar route={route} map={data} />
      <Pending route={route} map={data} />
      {placement?.causes && <Legend placement={placement} />}
      {data.groups ? (
        <Grid route={route} groups={data.groups} placement={placement} />
      ) : isFiltered(route) && data.totalNodes > 0 ? (
        <NoMatch what="node or running pod" />
      ) : (
        <Empty title="The cluster has no nodes">
          <Command text="minicp node add --count 3" />
        </Empty>
      )}
    </section>
  );
}

function Toolbar({ route, map }: { route: Route; map: NodeMap }) {
  const shown = map.groups?.reduce((sum, group) => sum + group.nodes.length, 0) ?? 0;
  return (
    <div class="toolbar">
      <label>
        Group by
        <select value={route.group ?? "pool"} onChange={(event) => go({ group: event.currentTarget.value })}>
          <option>pool</option>
          <option>zone</option>
        </select>
      </label>
      <label>
        Requested
        <select value={route.resource ?? "cpu"} onChange={(event) => go({ resource: event.currentTarget.value })}>
          {map.resources?.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
      <span class="note">
        {shown < map.totalNodes && `${shown} of `}
        {count(map.totalNodes, "node")}, {count(map.matchedPods, "pod")}
      </span>
    </div>
  );
}

function Pending({ route, map }: { route: Route; map: NodeMap }) {
  return (
    map.pending && (
      <nav class="chips pending" aria-label="Pods without a node">
        <Badge health="Waiting">Without a node</Badge>
        {map.pending.map(({ first, count }) => {
          const pod = `${first.namespace}/${first.name}`;
          return (
            <a key={pod} class="chip" href={choose({ pod })} aria-current={route.pod === pod} title={pod}>
              {first.workload}
              {count > 1 && ` ×${count}`}
            </a>
          );
        })}
      </nav>
    )
  );
}

function Legend({ placement }: { placement: Placement }) {
  return (
    <ul class="chips legend" aria-label="What blocks the pod">
      {placement.causes?.map((cause, i) => (
        <li key={`${cause.cause} ${cause.excluded}`} class={`chip ${causeStyle(cause, i).class}`}>
          <b>{causeStyle(cause, i).sign}</b> {cause.excluded && "Not meant for it: "}
          {causeTitle(cause.cause, "It fits")} <span class="note">{count(cause.nodes, "node")}</span>
        </li>
      ))}
    </ul>
  );
}

function Grid({ route, groups, placement }: { route: Route; groups: NodeGroup[]; placement?: Placement }) {
  const [viewport, ref] = useViewport();
  const columns = Math.max(1, Math.floor((viewport.width - 22) / cardSize.width));
  const rowHeight = cardSize.height + (placement?.causes ? cardSize.causeHeight : 0);
  const { visible, height } = visibleRows(
    rowsOf(groups, columns),
    (row) => (row.nodes ? rowHeight : headingHeight),
    viewport,
  );
  const node = visible.flatMap(({ row }) => row.nodes?.map(({ name }) => name) ?? []);
  const pods = useAnswer("pods", { ...filterOf(route), node }, { keep: true }).data;
  const by = route.group ?? "pool";
  return (
    <div class="scroller" ref={ref}>
      <div class="rows" style={{ height: `${height}px`, "--columns": columns }}>
        {visible.map(({ row: { key, group, nodes }, top }) =>
          nodes ? (
            <div key={key} class="cards" style={{ top: `${top}px`, height: `${rowHeight}px` }}>
              {nodes.map((one) => (
                <NodeCard key={one.name} route={route} node={one} pods={pods?.[one.name]} placement={placement} />
              ))}
            </div>
          ) : (
            <header key={key} class="group" style={{ top: `${top}px`, height: `${headingHeight}px` }}>
              <h2>{group.name || `No ${by}`}</h2>
              <span class="note">{count(group.nodes.length, "node")}</span>
              <Meter use={group.use} />
              {group.name && (
                <a href={choose({ whatIf: "fail", target: `${by}/${group.name}` })}>What if this {by} is lost?</a>
              )}
            </header>
          ),
        )}
      </div>
    </div>
  );
}
