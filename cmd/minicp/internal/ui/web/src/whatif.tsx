import { useAnswer } from "./api";
import { Notes, refText, sentence } from "./fixes";
import type { Route } from "./route";
import type { ReadinessRef, TwinResult } from "./types";
import { Badge, Command, count, Empty, Loading, Panel } from "./widgets";

export function WhatIfPanel({ route: { whatIf, target = "" } }: { route: Route }) {
  const { data, error } = useAnswer("what-if", { question: whatIf, target }, { once: true });
  return (
    <Panel kind="What if" title={`${target.replace("/", " ")} ${whatIf === "drain" ? "is drained" : "is lost"}`}>
      {error ? (
        <Empty title="That cannot be tried">{error}</Empty>
      ) : !data ? (
        <Loading>Trying it on a twin…</Loading>
      ) : (
        <>
          <Outcome result={data.result} />
          <p class="note">This was tried on a twin. The cluster is unchanged.</p>
          <Command text={data.command} />
        </>
      )}
    </Panel>
  );
}

type Entry = [object: ReadinessRef, text: string];

function Entries({ title, entries }: { title: string; entries?: Entry[] }) {
  return (
    entries && (
      <>
        <h3>{title}</h3>
        <ul class="entries">
          {entries.map(([object, text]) => (
            <li key={JSON.stringify([object, text])}>
              <strong>{refText(object)}</strong> <span class="note">{object.namespace}</span> {text}
            </li>
          ))}
        </ul>
      </>
    )
  );
}

function Outcome({ result }: { result: TwinResult }) {
  const health = result.ok ? "Ready" : "Failed";
  return (
    <>
      <div class={`problem ${health}`}>
        <Badge health={health}>{result.verdict}</Badge>
        <p class="answer">{sentence(result.summary)}</p>
      </div>
      <Entries title="Not evicted" entries={result.blocked?.map(({ object, message }) => [object, message])} />
      <Entries
        title="Would not fit"
        entries={result.harmed?.map((harm) => [harm.workload, `${harm.ready} of ${harm.wanted} Ready: ${harm.answer}`])}
      />
      <Entries
        title="Would be preempted"
        entries={result.preemptions?.flatMap(({ victims, node, preemptor }) =>
          victims.map(({ workload, name }): Entry => [workload, `${name} on ${node}, by ${refText(preemptor)}`]),
        )}
      />
      <Entries
        title="Would move"
        entries={result.replaced?.map(({ workload, pods }) => [workload, count(pods, "pod")])}
      />
      <Entries
        title="Would get a node"
        entries={result.placed?.map(({ workload, pods }) => [workload, count(pods, "pod")])}
      />
      {result.brokenBudgets && <p>It breaks these budgets: {result.brokenBudgets.join(", ")}.</p>}
      <Notes notes={result.notes} />
    </>
  );
}
