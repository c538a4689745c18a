import { Fragment } from "preact";
import { useAnswer } from "./api";
import { PodProblem } from "./problems";
import { go, link, type Route } from "./route";
import type { Details } from "./types";
import { Badge, Command, choose, clock, Empty, Loading, Panel, PodLink } from "./widgets";

/** A node's details, or else a pod's. */
export function DetailsPanel({ route }: { route: Route }) {
  const { node, pod, tab = "Details" } = route;
  const { data, error } = useAnswer("details", node ? { node } : { pod });
  const [namespace, name = ""] = pod?.split("/") ?? [];
  return (
    <Panel kind={node ? "Node" : `Pod in ${namespace}`} title={node ?? name}>
      <nav class="tabs" aria-label="Details">
        {["Details", "Events", ...(node ? [] : ["Logs"]), "YAML"].map((one) => (
          <a key={one} href={link({ tab: one })} aria-current={one === tab}>
            {one}
          </a>
        ))}
      </nav>
      {error ? (
        <Empty title="It cannot be read">{error}</Empty>
      ) : !data ? (
        <Loading>Reading…</Loading>
      ) : tab === "Events" ? (
        <Events details={data} />
      ) : tab === "Logs" ? (
        <Logs route={route} containers={data.containers ?? []} />
      ) : tab === "YAML" ? (
        <pre>{data.yaml}</pre>
      ) : (
        <Overview route={route} details={data} />
      )}
    </Panel>
  );
}

function Overview({ route, details }: { route: Route; details: Details }) {
  const { node, pod } = route;
  return (
    <>
      <p>
        <Badge health={details.health}>{details.status}</Badge>
        {details.node && (
          <>
            {" "}
            on <a href={choose({ node: details.node })}>{details.node}</a>
          </>
        )}
      </p>
      {pod && <PodProblem pod={pod} node={node} />}
      {node && (
        <p class="chips">
          <a class="chip" href={choose({ whatIf: "drain", target: `node/${node}` })}>
            What if it is drained?
          </a>
          <a class="chip" href={choose({ whatIf: "fail", target: `node/${node}` })}>
            What if it fails?
          </a>
        </p>
      )}
      <dl>
        {details.facts.map(
          ({ name, values }) =>
            values && (
              <Fragment key={name}>
                <dt>{name}</dt>
                <dd>{values.join("\n")}</dd>
              </Fragment>
            ),
        )}
      </dl>
      {details.pods && <h3>Pods</h3>}
      <ul class="list">
        {details.pods?.map((one) => (
          <li key={`${one.namespace}/${one.name}`}>
            <PodLink {...one} />
            <Badge health={one.health}>{one.status}</Badge>
          </li>
        ))}
      </ul>
      {details.commands?.map((text) => (
        <Command key={text} text={text} />
      ))}
    </>
  );
}

function Events({ details }: { details: Details }) {
  if (!details.events) {
    return <Empty title="No events">{details.eventsError ?? "Events expire after an hour."}</Empty>;
  }
  return (
    <ul class="events">
      {details.events.map(({ time, reason, message, warning, count }) => (
        <li key={time + reason + message}>
          <Badge health={warning ? "Failed" : "Done"}>{reason}</Badge>{" "}
          <span class="note" title={time}>
            {clock(time).slice(0, 8)} UTC{count > 1 && `, ${count} times`}
          </span>
          <p>{message}</p>
        </li>
      ))}
    </ul>
  );
}

function Logs({ route, containers }: { route: Route; containers: string[] }) {
  const container = route.container ?? containers[0];
  const { data, error } = useAnswer("log", { pod: route.pod, container }, { every: 2000 });
  return (
    <>
      {containers.length > 1 && (
        <label>
          Container
          <select value={container} onChange={(event) => go({ container: event.currentTarget.value })}>
            {containers.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
      )}
      {data?.text ? (
        <pre>{data.text}</pre>
      ) : data || error ? (
        <Empty title="No log">{error ?? "The container has printed nothing."}</Empty>
      ) : (
        <Loading>Reading…</Loading>
      )}
    </>
  );
}
