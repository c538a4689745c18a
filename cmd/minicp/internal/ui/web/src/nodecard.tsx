import { causeStyle } from "./causes";
import { link, type Route } from "./route";
import type { Node, Placement, Pod, Use } from "./types";
import { Badge, choose, count, hue, signs } from "./widgets";

/** In pixels, with the gap between cards. */
export const cardSize = { width: 226, height: 124, causeHeight: 22 };

const maxCells = 20;

export function Meter({ use }: { use: Use }) {
  return (
    <span class="use">
      <meter value={use.share} high={0.9} optimum={0} aria-label="Requested" />
      {use.text}
    </span>
  );
}

interface Props {
  route: Route;
  node: Node;
  pods?: Pod[];
  placement?: Placement;
}

export function NodeCard({ route, node, pods = [], placement }: Props) {
  const verdict = placement?.nodes?.[node.name];
  const cause = verdict && placement?.causes?.[verdict.cause];
  const isVictim = (pod: Pod) => verdict?.victims?.includes(`${pod.namespace}/${pod.name}`) ?? false;
  // If not all fit, victims and pods in trouble are the ones to show.
  const rank = (pod: Pod) => (isVictim(pod) ? 0 : pod.health === "Ready" || pod.health === "Done" ? 2 : 1);
  const shown = pods.length > maxCells ? pods.toSorted((a, b) => rank(a) - rank(b)).slice(0, maxCells - 2) : pods;
  // A Pending pod stays chosen, so that the map keeps its colours.
  const details = verdict ? link({ node: node.name, tab: "", whatIf: "" }) : choose({ node: node.name });
  const tint = cause && causeStyle(cause, verdict.cause);
  return (
    <article class={`card ${tint?.class ?? ""}`} aria-current={route.node === node.name}>
      <header>
        <a href={details} title={node.name}>
          {node.name}
        </a>
        <Badge health={node.health}>{node.status}</Badge>
      </header>
      <Meter use={node.use} />
      {tint && (
        <p class="verdict" title={verdict.detail}>
          <b>{tint.sign}</b>{" "}
          {verdict.victims ? `Preempts ${count(verdict.victims.length, "pod")} here` : verdict.detail || "It fits"}
        </p>
      )}
      <div class="cells">
        {shown.map((pod) => (
          <Cell key={`${pod.namespace}/${pod.name}`} route={route} pod={pod} victim={isVictim(pod)} />
        ))}
        {pods.length > shown.length && (
          <a href={details} tabIndex={-1}>
            +{pods.length - shown.length}
          </a>
        )}
      </div>
      <p class="note taints" title={node.taints?.join("\n")}>
        {count(node.pods, "pod")}
        {node.taints && ` · ${node.taints.map((taint) => taint.replace(/^[^=:]*\//, "")).join(", ")}`}
      </p>
    </article>
  );
}

/** The keyboard reaches a pod through its node's details, which saves it thousands of stops. */
function Cell({ route, pod, victim }: { route: Route; pod: Pod; victim: boolean }) {
  const key = `${pod.namespace}/${pod.name}`;
  const description = `${key}: ${victim ? "would be preempted" : pod.status}`;
  return (
    <a
      class={`cell ${hue(pod.workload)} ${victim ? "victim" : pod.health}`}
      href={choose({ pod: key })}
      title={description}
      aria-label={description}
      aria-current={route.pod === key}
      tabIndex={-1}
    >
      {victim ? "✕" : pod.health === "Ready" ? pod.workload.slice(0, 2) : signs[pod.health]}
    </a>
  );
}
