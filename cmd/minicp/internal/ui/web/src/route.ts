import { useEffect, useState } from "preact/hooks";

export const views = ["nodes", "problems", "timeline"] as const;
export type View = (typeof views)[number];

const keys = [
  ...["namespace", "label", "name"],
  ...["group", "resource", "pod", "node", "tab", "container"],
  ...["whatIf", "target", "lane", "write", "zoom"],
] as const;

/** All that the page shows, as the address has it: #/nodes?namespace=shop&pod=shop/web-0. */
export type Route = { view?: View } & Partial<Record<(typeof keys)[number], string>>;

export type Filter = Pick<Route, "namespace" | "label" | "name">;

export function filterOf({ namespace, label, name }: Route): Filter {
  return { namespace, label, name };
}

export function isFiltered(filter: Filter): boolean {
  return Boolean(filter.namespace || filter.label || filter.name);
}

/** The change that closes the side panel. */
export const nothingChosen: Route = {
  pod: "",
  node: "",
  tab: "",
  container: "",
  whatIf: "",
  target: "",
  lane: "",
  write: "",
};

function parse(hash: string): Route {
  const [, view, query] = /^#\/(\w*)\??(.*)/.exec(hash) ?? [];
  const parameters = new URLSearchParams(query);
  const route: Route = { view: views.find((known) => known === view) };
  for (const key of keys) {
    route[key] = parameters.get(key) || undefined;
  }
  return route;
}

/** The address after a change to the present one. */
export function link(change: Route): string {
  const route = { ...parse(location.hash), ...change };
  const query = new URLSearchParams(keys.flatMap((key) => (route[key] ? [[key, route[key]]] : []))).toString();
  return `#/${route.view ?? ""}${query && "?"}${query}`;
}

/** The page hears of the change at once, and not after the next key stroke, which a field would lose. */
function navigate(how: "pushState" | "replaceState", change: Route): void {
  history[how](null, "", link(change));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function go(change: Route): void {
  navigate("pushState", change);
}

/** Like go, but Back skips the present address. */
export function replace(change: Route): void {
  navigate("replaceState", change);
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return parse(hash);
}
