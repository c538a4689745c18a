import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { useAnswer, useStatus, Version } from "./api";
import { DetailsPanel } from "./details";
import { FilterBar } from "./filter";
import { NodesView } from "./nodes";
import { isStuck, ProblemsView, problemsEvery } from "./problems";
import { go, link, nothingChosen, type Route, replace, useRoute, views } from "./route";
import { TimelineView } from "./timeline";
import type { SavedHistory, Status } from "./types";
import { WhatIfPanel } from "./whatif";
import { Empty, Loading } from "./widgets";

const titles = { nodes: "Nodes", problems: "Problems", timeline: "Timeline" };

/** The keys work as soon as the page is drawn, which is before a plain effect runs. */
function useShortcuts(hasViews: boolean) {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const view = views[Number(event.key) - 1];
      if (event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).matches("input, select")) {
        return;
      } else if (event.key === "Escape") {
        go(nothingChosen);
      } else if (event.key === "/") {
        event.preventDefault();
        document.getElementById("filter-name")?.focus();
      } else if (view && hasViews) {
        go({ ...nothingChosen, view });
      }
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [hasViews]);
}

function Header({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <header class="top">
      <h1>
        minicp <span>{title}</span>
      </h1>
      {children}
    </header>
  );
}

/** How long the first view waits to learn whether anything is wrong, in milliseconds. */
const firstViewTimeout = 1200;

/** Picks a view for an address that has none. If the problems are late, it moves on to them unless the user has acted. */
function useFirstView(route: Route, loaded: boolean, problems: number | undefined) {
  const [provisional, setProvisional] = useState<string>();
  useEffect(() => {
    if (problems !== undefined && (!route.view || location.hash === provisional)) {
      replace({ view: problems > 0 ? "problems" : "nodes" });
      setProvisional(undefined);
    } else if (loaded && !route.view) {
      const timer = setTimeout(() => {
        setProvisional(link({ view: "nodes" }));
        replace({ view: "nodes" });
      }, firstViewTimeout);
      return () => clearTimeout(timer);
    }
  }, [route.view, loaded, problems, provisional]);
}

export function App() {
  const status = useStatus();
  return (
    <Version.Provider value={status.version}>
      <Page status={status} />
    </Version.Provider>
  );
}

function Page({ status }: { status: Status }) {
  const route = useRoute();
  const all = useAnswer("problems", status.loaded ? {} : undefined, { every: problemsEvery });
  const count = all.data?.report.problems.filter(isStuck).length;
  useShortcuts(true);
  useFirstView(route, status.loaded, count);
  useEffect(() => {
    document.title = [route.view && titles[route.view], status.cluster, "minicp"].filter(Boolean).join(" · ");
  }, [route.view, status.cluster]);
  return (
    <>
      <Header title={status.cluster}>
        <nav aria-label="Views">
          {views.map((view, i) => (
            <a
              key={view}
              href={link({ ...nothingChosen, view })}
              aria-current={route.view === view ? "page" : undefined}
              title={`Key ${i + 1}`}
            >
              {titles[view]}
              {view === "problems" && count ? <span class="count">{count}</span> : null}
            </a>
          ))}
        </nav>
        <FilterBar route={route} />
      </Header>
      {status.lost && (
        <p class="lost" role="alert">
          <strong>Not connected.</strong> {status.loaded && "This is the last state that was seen. "}
          {status.lost}
        </p>
      )}
      <main>
        {!status.loaded && status.lost ? (
          <Empty title="The cluster does not answer">The page appears as soon as it does.</Empty>
        ) : !status.loaded || !route.view ? (
          <Loading>Reading the cluster…</Loading>
        ) : route.view === "nodes" ? (
          <NodesView route={route} />
        ) : route.view === "problems" ? (
          <ProblemsView route={route} />
        ) : (
          <LiveTimeline route={route} />
        )}
        {route.whatIf ? <WhatIfPanel route={route} /> : (route.pod || route.node) && <DetailsPanel route={route} />}
      </main>
    </>
  );
}

function LiveTimeline({ route }: { route: Route }) {
  return <TimelineView route={route} answer={useAnswer("timeline", {})} />;
}

/** The page of minicp history --html. */
export function SavedApp({ history }: { history: SavedHistory }) {
  const route = useRoute();
  useShortcuts(false);
  return (
    <>
      <Header title={history.title}>
        <FilterBar route={route} />
      </Header>
      <main>
        <TimelineView route={route} answer={{ data: history.timeline }} saved={history.writes ?? []} />
      </main>
    </>
  );
}
