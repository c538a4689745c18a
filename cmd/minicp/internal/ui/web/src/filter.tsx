import { type Filter, go, isFiltered, link, type Route, replace } from "./route";
import { Empty } from "./widgets";

const fields = [
  { key: "namespace", title: "Namespace", example: "all" },
  { key: "label", title: "Label", example: "app=web" },
  { key: "name", title: "Name", example: "contains…" },
] as const;

export function FilterBar({ route }: { route: Route }) {
  return (
    <search class="filters">
      {fields.map(({ key, title, example }) => (
        <label key={key}>
          {title}
          <input
            id={`filter-${key}`}
            type="search"
            value={route[key] ?? ""}
            placeholder={example}
            list={`${key}s`}
            spellcheck={false}
            autocomplete="off"
            // A whole word is one step for Back.
            onInput={(event) => (route[key] ? replace : go)({ [key]: event.currentTarget.value })}
          />
        </label>
      ))}
    </search>
  );
}

/** Offers namespaces in their filter field. */
export function Namespaces({ names }: { names: string[] }) {
  return (
    <datalist id="namespaces">
      {names.map((name) => (
        <option key={name} value={name} />
      ))}
    </datalist>
  );
}

export function NoMatch({ what }: { what: string }) {
  return (
    <Empty title={`No ${what} matches the filter`}>
      <a href={link({ namespace: "", label: "", name: "" })}>Clear the filter</a>
    </Empty>
  );
}

interface Labelled {
  namespace?: string;
  name: string;
  labels?: Partial<Record<string, string>>;
}

/** Whether labels meet one term of a selector: key, !key, key=value, key!=value, key in (a,b) or key notin (a,b). */
function meets(term: string, labels: Labelled["labels"]): boolean {
  const [, not, key = "", operator, values = ""] =
    /^\s*(!?)\s*([^\s!=]*)\s*(!=|==?|in\b|notin\b)?\s*\(?([^)]*)/.exec(term) ?? [];
  const value = labels && Object.hasOwn(labels, key) ? labels[key] : undefined;
  const listed = values.split(",").some((one) => one.trim() === value);
  return operator ? listed !== (operator === "!=" || operator === "notin") : (value === undefined) === Boolean(not);
}

/** The filter for the timeline, which a saved page has to apply without a server. */
export function selects(filter: Filter, object: Labelled): boolean {
  return (
    !isFiltered(filter) ||
    ((!filter.namespace || filter.namespace === object.namespace) &&
      object.name.includes(filter.name?.toLowerCase() ?? "") &&
      (filter.label?.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).every((term) => meets(term, object.labels)))
  );
}
