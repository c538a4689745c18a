const titles: Partial<Record<string, string>> = {
  Selector: "Node selector or affinity",
  TooLarge: "Larger than the node",
  Full: "No room",
  AntiAffinity: "Pod anti-affinity",
  Affinity: "Pod affinity",
  Spread: "Topology spread",
};

/** A cause as a heading: MissingClaim is "Missing claim". */
export function causeTitle(cause: string | undefined, none: string): string {
  return cause ? (titles[cause] ?? cause.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)) : none;
}

/** The classes and the sign of an entry of the map's legend. Green is kept for the nodes that fit. */
export function causeStyle({ cause, excluded }: { cause: string; excluded?: boolean }, index: number) {
  const hues = [0, 8, 2, 10, 6, 1, 9, 7, 11];
  return {
    class: `cause ${!cause ? "fits" : excluded ? "excluded" : `hue-${hues[index % hues.length]}`}`,
    sign: cause ? `${index + 1}` : "✓",
  };
}
