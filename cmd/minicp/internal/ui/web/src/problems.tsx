import { useAnswer } from "./api";
import { causeTitle } from "./causes";
import { NoMatch } from "./filter";
import { Fixes, Notes, refText, sentence } from "./fixes";
import { filterOf, isFiltered, link, nothingChosen, type Route } from "./route";
import type { Problems, TwinProblem } from "./types";
import { Badge, Command, choose, clock, count, Empty, Loading, PodLink } from "./widgets";

/** Claims and budgets change unseen, so the problems are asked for again after this many milliseconds. */
export const problemsEvery = 15_000;

export function isStuck(problem: TwinProblem): boolean {
  return problem.state === "Stuck" || problem.state === "Blocked";
}

function keyOf({ object, cause, answer }: TwinProblem): string {
  return JSON.stringify([object, cause, answer]);
}

export function ProblemsView({ route }: { route: Route }) {
  const filter = filterOf(route);
  const { data, error } = useAnswer("problems", filter, { keep: true, every: problemsEvery });
  const seeksFixes = data?.report.problems.some((problem) => problem.pending);
  const fixed = useAnswer("problems", seeksFixes ? { ...filter, fixes: "yes" } : undefined, { keep: true });
  if (!data) {
    return error ? (
      <Empty title="The problems cannot be shown">{error}</Empty>
    ) : (
      <Loading>Looking for problems…</Loading>
    );
  }
  const { problems } = data.report;
  const withFixes = new Map(fixed.data?.report.problems.map((problem) => [keyOf(problem), problem]));
  const stuck = problems.filter(isStuck).length;
  const groups = Map.groupBy(problems, (problem) => `${isStuck(problem)} ${problem.cause ?? ""}`);
  return (
    <section class="view scroller">
      <div class="problems">
        {problems.length === 0 && isFiltered(filter) ? (
          <NoMatch what="problem" />
        ) : (
          <header>
            <h2>{stuck > 0 ? count(stuck, "problem") : "✓ Nothing is stuck"}</h2>
            <span class="note">
              among {count(data.report.pods, "pod")} on {count(data.report.nodes, "node")}
              {data.time && `, as read at ${clock(data.time).slice(0, 8)} UTC`}
            </span>
          </header>
        )}
        <WhatIfs problems={data} />
        {[...groups].map(([key, group]) => (
          <section key={key}>
            <h3>
              {causeTitle(group[0]?.cause, "Under way")} ({group.length})
            </h3>
            {group.slice(0, maxInGroup).map((problem) => (
              <Problem
                key={keyOf(problem)}
                problem={withFixes.get(keyOf(problem)) ?? problem}
                awaitsFixes={!withFixes.has(keyOf(problem)) && !fixed.error}
              />
            ))}
            {group.length > maxInGroup && (
              <p class="note">{group.length - maxInGroup} more. Use the filter to see them.</p>
            )}
          </section>
        ))}
        <Notes notes={[...((fixed.data ?? data).report.notes ?? []), ...(fixed.error ? [fixed.error] : [])]} />
        <Command text={data.command} />
      </div>
    </section>
  );
}

const maxInGroup = 50;
const maxPodLinks = 3;

function Problem({ problem, awaitsFixes }: { problem: TwinProblem; awaitsFixes: boolean }) {
  const { object, pods = [] } = problem;
  return (
    <article class={`problem ${isStuck(problem) ? "Failed" : "Waiting"}`}>
      <p class="answer">
        <strong>{refText(object)}</strong>: {problem.answer.replace(/(?<![.?])$/, ".")}
      </p>
      <p class="chips note">
        <Badge health={isStuck(problem) ? "Failed" : "Waiting"}>{problem.state}</Badge>
        {object.namespace && <span>in {object.namespace}</span>}
        {object.kind === "Node" && <a href={choose({ node: object.name })}>{object.name}</a>}
        {pods.slice(0, maxPodLinks).map((name) => (
          <PodLink key={name} namespace={object.namespace} name={name} />
        ))}
        {pods.length > maxPodLinks && <span>and {pods.length - maxPodLinks} more</span>}
        {problem.pending && (
          <a class="chip" href={link({ ...nothingChosen, view: "nodes", pod: `${object.namespace}/${pods[0]}` })}>
            Show on the map
          </a>
        )}
      </p>
      {problem.pending && awaitsFixes ? (
        <output class="note">Trying fixes on a twin…</output>
      ) : (
        <Fixes fixes={problem.fixes} />
      )}
    </article>
  );
}

function WhatIfs({ problems }: { problems: Problems }) {
  return (
    problems.nodes && (
      <nav class="chips" aria-label="What if">
        <span class="note">What if</span>
        {problems.zones?.map((zone) => (
          <a key={zone} class="chip" href={choose({ whatIf: "fail", target: `zone/${zone}` })}>
            {zone} is lost
          </a>
        ))}
        <select
          aria-label="What if a node is drained"
          value=""
          onChange={(event) => location.assign(choose({ whatIf: "drain", target: event.currentTarget.value }))}
        >
          <option value="" disabled>
            a node is drained…
          </option>
          {problems.nodes.map((node) => (
            <option key={node} value={`node/${node}`}>
              {node}
            </option>
          ))}
        </select>
      </nav>
    )
  );
}

/** Why a pod is not ready, or why one node does not take it. */
export function PodProblem({ pod, node }: { pod: string; node?: string }) {
  const { data, error } = useAnswer("placement", { pod });
  const verdict = node ? data?.nodes?.[node] : undefined;
  if (!data) {
    return <output class="note">{error ?? "Explaining…"}</output>;
  } else if (node) {
    return (
      verdict && (
        <p class="problem Waiting">
          For <a href={choose({ pod })}>{pod}</a>: {verdict.detail || "it fits here"}.
          {verdict.victims && ` Preemption would take ${verdict.victims.join(", ")}.`}
        </p>
      )
    );
  }
  return (
    data.state !== "Ready" && (
      <div class="problem Failed">
        <p class="answer">{sentence(data.answer)}</p>
        <Fixes fixes={data.fixes} />
        <Notes notes={data.notes} />
      </div>
    )
  );
}
