import type { Route } from "./route";
import { thinned } from "./scale";
import type { Lane, Mark } from "./types";
import { choose, clock, signs } from "./widgets";

export const laneHeight = 30;

/** Where things go on a lane, in pixels. */
export interface Track {
  width: number;
  pixelOf(mark: Mark): number;
  shows(from: number, to: number): boolean;
}

export function kindOf(lane: Lane): string {
  return lane.resource.split(".")[0] ?? "";
}

export function LaneRow({ route, lane, top, track }: { route: Route; lane: Lane; top: number; track: Track }) {
  const marks = lane.marks ?? [];
  const changes = marks.filter(
    (mark, i) => mark.status !== marks[i - 1]?.status || mark.health !== marks[i - 1]?.health || i === 0,
  );
  const starts = thinned(changes.toReversed(), (mark) => -track.pixelOf(mark), 1).toReversed();
  const isChosen = (mark: Mark) => route.write === `${mark.sequence}`;
  const onScreen = marks.filter((mark) => track.shows(track.pixelOf(mark), track.pixelOf(mark)));
  const notable = onScreen.filter((mark) => mark.restarted || mark.rejected);
  const drawn = new Set([
    ...thinned(onScreen, track.pixelOf, 4),
    ...thinned(notable, track.pixelOf, 8),
    ...onScreen.filter(isChosen),
  ]);
  return (
    <div
      class={`lane ${lane.depth === 0 ? "root" : ""}`}
      style={{ top: `${top}px`, height: `${laneHeight}px`, "--depth": lane.depth }}
      aria-current={route.lane === lane.id}
    >
      <a
        class="label"
        href={choose({ lane: lane.id })}
        title={[lane.resource, lane.namespace, lane.name].filter(Boolean).join("/")}
      >
        <small>{kindOf(lane)}/</small>
        {lane.name}
      </a>
      <div class="track">
        {starts.map((mark, i) => {
          const next = starts[i + 1];
          const from = track.pixelOf(mark);
          const to = next ? track.pixelOf(next) : mark.health === "Gone" ? from + 16 : track.width;
          return (
            track.shows(from, to) && (
              <span
                key={mark.sequence}
                class={`span ${mark.health ?? "plain"}`}
                style={{ left: `${from}px`, width: `${to - from}px` }}
                title={mark.status}
              >
                {mark.health && to - from >= 14 && signs[mark.health]} {to - from > 50 && mark.status}
              </span>
            )
          );
        })}
        {[...drawn].map((mark) => (
          <a
            key={mark.sequence}
            class={`mark ${mark.rejected || mark.restarted ? "notable" : ""}`}
            style={{ left: `${track.pixelOf(mark)}px` }}
            href={choose({ lane: lane.id, write: `${mark.sequence}` })}
            title={`${clock(mark.time)} ${mark.action}`}
            aria-label={`${clock(mark.time)} ${mark.action}`}
            aria-current={isChosen(mark)}
            tabIndex={-1}
          >
            {mark.rejected ? "!" : mark.restarted && "↻"}
          </a>
        ))}
      </div>
    </div>
  );
}
