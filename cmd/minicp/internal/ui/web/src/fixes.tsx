import type { ReadinessRef, TwinFix, TwinImpact } from "./types";
import { Command, count } from "./widgets";

export function refText({ kind, name }: ReadinessRef): string {
  return `${kind.toLowerCase()}/${name}`;
}

export function sentence(text: string): string {
  return text
    .replace(/^(its?|no|all|the|there) /, (word) => word.charAt(0).toUpperCase() + word.slice(1))
    .replace(/(?<![.?])$/, ".");
}

export function Notes({ notes = [] }: { notes?: string[] }) {
  return (
    <>
      {notes.map((note) => (
        <p key={note} class="note">
          {note}
        </p>
      ))}
    </>
  );
}

function costsOf(impact: TwinImpact): string[] {
  const victims = impact.preemptions?.flatMap((preemption) => preemption.victims.map(({ name }) => name));
  return [
    ...(victims ? [`preempts ${victims.join(", ")}`] : []),
    ...(impact.harmed?.map((harm) => `strands ${count(harm.pods, "pod")} of ${refText(harm.workload)}`) ?? []),
    ...(impact.brokenBudgets?.map((budget) => `breaks the budget ${budget}`) ?? []),
    ...(impact.replaced?.map(({ pods, workload }) => `replaces ${count(pods, "pod")} of ${refText(workload)}`) ?? []),
  ];
}

export function Fixes({ fixes }: { fixes?: TwinFix[] }) {
  return (
    fixes && (
      <ol class="fixes" aria-label="Fixes that were tried on a twin">
        {fixes.map(({ changes, commands, places, of, impact }) => (
          <li key={changes.join()}>
            <p>
              {changes.join(", and ")}{" "}
              <span class="verified">
                ✓ tried: places {places < of && `${places} of `}
                {count(Math.max(places, of), "pod")}
              </span>
            </p>
            {costsOf(impact).length > 0 && <p class="note">But it {costsOf(impact).join("; ")}.</p>}
            {commands?.map((text) => (
              <Command key={text} text={text} />
            ))}
          </li>
        ))}
      </ol>
    )
  );
}
