import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { link, nothingChosen, type Route } from "./route";
import type { Health } from "./types";

/** Each stage has a sign of its own, so that colour is never the only signal. */
export const signs: Record<Health, string> = {
  Waiting: "◌",
  Unready: "◐",
  Ready: "●",
  Failed: "▲",
  Done: "✓",
  Ending: "▽",
  Gone: "✕",
};

export function Badge({ health, children }: { health: Health; children: ComponentChildren }) {
  return (
    <span class={`badge ${health}`}>
      <span aria-hidden="true">{signs[health]}</span> {children}
    </span>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children && <div>{children}</div>}
    </div>
  );
}

export function Loading({ children }: { children: ComponentChildren }) {
  return <output class="empty loading">{children}</output>;
}

export function Command({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
  };
  return (
    <div class="command">
      <code>{text}</code>
      <button type="button" onClick={copy} onBlur={() => setCopied(false)} aria-live="polite">
        {copied ? "Copied" : "Copy"}
      </button>
    </div>
  );
}

/** A link that opens something else in the side panel. */
export function choose(change: Route): string {
  return link({ ...nothingChosen, ...change });
}

export function PodLink({ namespace, name }: { namespace?: string; name: string }) {
  return <a href={choose({ pod: `${namespace}/${name}` })}>{name}</a>;
}

/** The side panel. It takes the focus when it opens, and gives it back when it closes. */
export function Panel({ kind, title, children }: { kind: string; title: string; children: ComponentChildren }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    heading.current?.focus();
    return () => {
      if (opener instanceof HTMLElement) {
        opener.focus();
      }
    };
  }, []);
  return (
    <aside class="panel" aria-label={title}>
      <header>
        <h2 ref={heading} tabIndex={-1}>
          <small>{kind}</small>
          {title}
        </h2>
        <a class="close" href={link(nothingChosen)} aria-label="Close" title="Close (Escape)">
          ✕
        </a>
      </header>
      <div class="content">{children}</div>
    </aside>
  );
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** One of twelve colours, which is the same for a name on every page. */
export function hue(name: string): string {
  let hash = 0;
  for (const letter of name) {
    hash = (hash * 31 + letter.charCodeAt(0)) % 1_000_003;
  }
  return `hue-${hash % 12}`;
}

/** A time of day in UTC, as the commands print it. */
export function clock(time: number | string): string {
  return new Date(time).toISOString().slice(11, 23);
}
