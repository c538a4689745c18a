import { useAnswer } from "./api";
import { kindOf } from "./lane";
import type { Route } from "./route";
import type { ControlObject, ControlWrite, Lane } from "./types";
import { Badge, choose, clock, Panel } from "./widgets";

interface Props {
  route: Route;
  lane: Lane;
  lanes: Lane[];
  saved?: ControlWrite[];
}

/** How many writes are listed on each side of the chosen one. */
const neighbours = 100;

/** An object's writes, with one of them opened. */
export function LanePanel({ route, lane, lanes, saved }: Props) {
  const marks = lane.marks ?? [];
  const at = marks.findIndex((mark) => `${mark.sequence}` === route.write);
  const asked = useAnswer("writes", !saved && route.write ? { sequence: route.write } : undefined, { once: true });
  const write = (saved ?? asked.data)?.find((one) => `${one.sequence}` === route.write);
  const middle = at < 0 ? marks.length : at;
  return (
    <Panel kind={lane.namespace ? `${kindOf(lane)} in ${lane.namespace}` : kindOf(lane)} title={lane.name}>
      {write && <Write write={write} lanes={lanes} />}
      <h3>Writes</h3>
      {marks.length === 0 && <p class="note">They have left the history.</p>}
      <ul class="list">
        {marks.slice(Math.max(0, middle - neighbours), middle + neighbours).map((mark) => (
          <li key={mark.sequence} aria-current={mark === marks[at]}>
            <a href={choose({ lane: lane.id, write: `${mark.sequence}` })}>
              <time>{clock(mark.time)}</time> {mark.action}
            </a>
            {mark.rejected ? (
              <Badge health="Failed">rejected</Badge>
            ) : (
              mark.health && <Badge health={mark.health}>{mark.status}</Badge>
            )}
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function describe(object?: ControlObject): string {
  return object ? [object.resource, object.name, object.subresource].filter(Boolean).join("/") : "";
}

function Cause({ write, lanes }: { write: ControlWrite; lanes: Lane[] }) {
  const { cause } = write;
  if (!cause?.user) {
    return <>{cause ? "A write that has left the history" : "None is recorded: a client or a timer"}</>;
  }
  const isCause = (mark: { revision?: number }) => mark.revision === cause.revision;
  const lane = lanes.find((one) => one.marks?.some(isCause));
  const href = lane && choose({ lane: lane.id, write: `${lane.marks?.find(isCause)?.sequence}` });
  return (
    <>
      <a href={href}>A write of {describe(cause.object)}</a> by {cause.user}
    </>
  );
}

function Write({ write, lanes }: { write: ControlWrite; lanes: Lane[] }) {
  return (
    <section class="write">
      <dl>
        <dt>Request</dt>
        <dd>
          {write.verb} {describe(write.object)}
        </dd>
        <dt>By</dt>
        <dd>{write.user}</dd>
        <dt>At</dt>
        <dd>{write.time}</dd>
        <dt>Result</dt>
        <dd>
          {write.code ? `Rejected with ${write.code}` : write.revision ? `Revision ${write.revision}` : "No change"}
        </dd>
        <dt>Cause</dt>
        <dd>
          <Cause write={write} lanes={lanes} />
        </dd>
      </dl>
      <ul class="diff">
        {write.changes?.map((change) => (
          <li key={change.field}>
            <code>{change.field}</code>
            {change.old && <del>− {change.old}</del>}
            {change.new && <ins>+ {change.new}</ins>}
            {!change.old && !change.new && <span class="note"> has changed. Its value is not kept.</span>}
          </li>
        ))}
      </ul>
    </section>
  );
}
