import type { Lane, Mark } from "./types";

/** Places writes on the time axis, from 0 to 1. */
export interface Scale {
  at(mark: Mark): number;
  /** All writes, in order. */
  marks: Mark[];
}

/**
 * A rollout takes milliseconds, and hours may pass before the next. So the distance between two writes grows only with
 * the logarithm of the time between them: it is 1 for no time, 2 for 10 ms, 4 for a second and 7.6 for an hour.
 */
export function scaleOf(lanes: Lane[]): Scale {
  const marks = lanes.flatMap((lane) => lane.marks ?? []).sort((a, b) => a.sequence - b.sequence);
  const positions = new Map<number, number>();
  let end = 0;
  marks.forEach((mark, i) => {
    end += 1 + Math.log10(1 + Math.max(0, mark.time - (marks[i - 1] ?? mark).time));
    positions.set(mark.sequence, end);
  });
  // The margin leaves room for the last state's name.
  return { marks, at: (mark) => (positions.get(mark.sequence) ?? 0) / (end * 1.08 + 2) };
}

/** Leaves out each mark that is closer than a gap to the last one kept. */
export function thinned(marks: Mark[], pixelOf: (mark: Mark) => number, gap: number): Mark[] {
  let free = Number.NEGATIVE_INFINITY;
  return marks.filter((mark) => {
    const kept = pixelOf(mark) >= free;
    free = kept ? pixelOf(mark) + gap : free;
    return kept;
  });
}
