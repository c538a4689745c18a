import { useCallback, useState } from "preact/hooks";

/** The part of a scrolling element that is on the screen, in pixels. */
export interface Viewport {
  top: number;
  left: number;
  width: number;
  height: number;
}

/** Returns the viewport, and the ref for its element. */
export function useViewport(): [Viewport, (element: HTMLElement | null) => (() => void) | undefined] {
  const [viewport, setViewport] = useState({ top: 0, left: 0, width: innerWidth, height: innerHeight });
  const attach = useCallback((element: HTMLElement | null) => {
    if (!element) {
      return;
    }
    const measure = () =>
      setViewport({
        top: element.scrollTop,
        left: element.scrollLeft,
        width: element.clientWidth,
        height: element.clientHeight,
      });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener("scroll", measure, { passive: true });
    return () => observer.disconnect();
  }, []);
  return [viewport, attach];
}

/** Rows just off the screen are drawn too, so that Tab can reach them. */
const overscan = 240;

/** Stacks rows, and returns those to draw with their offsets, and the height of all. */
export function visibleRows<Row>(rows: Row[], heightOf: (row: Row) => number, viewport: Viewport) {
  const visible: { row: Row; top: number }[] = [];
  let height = 0;
  for (const row of rows) {
    const top = height;
    height += heightOf(row);
    if (height > viewport.top - overscan && top < viewport.top + viewport.height + overscan) {
      visible.push({ row, top });
    }
  }
  return { visible, height };
}
