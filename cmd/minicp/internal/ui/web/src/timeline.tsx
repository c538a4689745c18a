import { useMemo } from "preact/hooks";
import type { Answer } from "./api";
import { Namespaces, NoMatch, selects } from "./filter";
import { LaneRow, laneHeight, type Track } from "./lane";
import { type Filter, isFiltered, type Route, replace } from "./route";
import { type Scale, scaleOf, thinned } from "./scale";
import type { ControlWrite, Health, Lane, Timeline } from "./types";
import { useViewport, visibleRows } from "./viewport";
import { Badge, Command, clock, count, Empty, Loading } from "./widgets";
import { LanePanel } from "./write";

/** The lanes that the filter selects, with their owners and with all that they own. */
function selected(lanes: Lane[], filter: Filter): Lane[] {
  const kept = new Set<Lane>();
  const owners: { lane: Lane; matches: boolean }[] = [];
  for (const lane of lanes) {
    owners.length = lane.depth;
    const matches = selects(filter, lane) || (owners.at(-1)?.matches ?? false);
    owners.push({ lane, matches });
    for (const owner of matches ? owners : []) {
      kept.add(owner.lane);
    }
  }
  return [...kept];
}

interface Props {
  route: Route;
  answer: Answer<Timeline>;
  /** The writes of a page that has no server. */
  saved?: ControlWrite[];
}

const stages: Health[] = ["Waiting", "Unready", "Ready", "Failed", "Done", "Ending"];
const maxZoom = 1024;

export function TimelineView({ route, answer: { data, error }, saved }: Props) {
  const { namespace, label, name } = route;
  const all = useMemo(() => data?.lanes ?? [], [data]);
  const lanes = useMemo(() => selected(all, { namespace, label, name }), [all, namespace, label, name]);
  const scale = useMemo(() => scaleOf(lanes), [lanes]);
  const zoom = Math.min(Math.max(Number(route.zoom) || 1, 1), maxZoom);
  const chosen = all.find((lane) => lane.id === route.lane);
  if (error || data?.missing) {
    return <Empty title="There is no timeline">{error ?? data?.missing}</Empty>;
  } else if (!data) {
    return <Loading>Reading the history…</Loading>;
  } else if (lanes.length === 0 && isFiltered(route)) {
    return <NoMatch what="object" />;
  } else if (lanes.length === 0) {
    return (
      <Empty title="Nothing has been written">
        {!saved && <Command text="kubectl create deployment web --image nginx --replicas 3" />}
      </Empty>
    );
  }
  return (
    <>
      <section class="view">
        <Namespaces names={[...new Set(all.flatMap((lane) => lane.namespace ?? []))].sort()} />
        <div class="toolbar">
          <button type="button" disabled={zoom === maxZoom} onClick={() => replace({ zoom: `${zoom * 2}` })}>
            Zoom in
          </button>
          <button type="button" disabled={zoom === 1} onClick={() => replace({ zoom: `${zoom / 2}` })}>
            Zoom out
          </button>
          {stages.map((stage) => (
            <Badge key={stage} health={stage}>
              {stage}
            </Badge>
          ))}
          <span class="note">↻ restart · ! rejected</span>
          <span class="note">
            {count(scale.marks.length, "write")}, in cluster time (UTC). Long pauses are shortened.
          </span>
        </div>
        <Chart route={route} lanes={lanes} scale={scale} zoom={zoom} />
      </section>
      {chosen && <LanePanel route={route} lane={chosen} lanes={all} saved={saved} />}
    </>
  );
}

function Chart({ route, lanes, scale, zoom }: { route: Route; lanes: Lane[]; scale: Scale; zoom: number }) {
  const [viewport, ref] = useViewport();
  const labelWidth = Math.min(320, viewport.width * 0.4);
  const width = (viewport.width - labelWidth) * zoom;
  const track: Track = {
    width,
    pixelOf: (mark) => scale.at(mark) * width,
    shows: (from, to) => to > viewport.left - 120 && from < viewport.left + viewport.width,
  };
  const { visible, height } = visibleRows(lanes, () => laneHeight, viewport);
  const ticks = thinned(scale.marks, track.pixelOf, 120).filter((mark) => {
    const at = track.pixelOf(mark);
    return at < width - 90 && track.shows(at, at);
  });
  const dayOf = (time = 0) => new Date(time).toISOString().slice(0, 10);
  const spansDays = dayOf(scale.marks[0]?.time) !== dayOf(scale.marks.at(-1)?.time);
  return (
    <div class="scroller" ref={ref}>
      <div style={{ width: `${labelWidth + width}px`, "--label": `${labelWidth}px` }}>
        <div class="axis">
          <span class="label">{dayOf(scale.marks[0]?.time)}</span>
          <div class="track">
            {ticks.map((mark) => (
              <time key={mark.sequence} style={{ left: `${track.pixelOf(mark)}px` }}>
                {spansDays ? `${dayOf(mark.time).slice(5)} ${clock(mark.time).slice(0, 8)}` : clock(mark.time)}
              </time>
            ))}
          </div>
        </div>
        <div class="rows" style={{ height: `${height}px` }}>
          {visible.map(({ row, top }) => (
            <LaneRow key={row.id} route={route} lane={row} top={top} track={track} />
          ))}
        </div>
      </div>
    </div>
  );
}
