import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { ControlWrite, Details, Log, NodeMap, Placement, Pod, Problems, Status, Timeline, WhatIf } from "./types";

/** The server's answers, by their path under api/. */
interface Answers {
  nodes: NodeMap;
  pods: Partial<Record<string, Pod[]>>;
  placement: Placement;
  details: Details;
  log: Log;
  problems: Problems;
  "what-if": WhatIf;
  timeline: Timeline;
  writes: ControlWrite[];
}

type Parameters = Record<string, string | string[] | undefined>;

export interface Answer<T> {
  data?: T;
  error?: string;
}

/** A number that changes when the cluster has. */
export const Version = createContext(0);

export function useStatus(): Status {
  const [status, setStatus] = useState<Status>({ cluster: "", loaded: false, version: 0 });
  useEffect(() => {
    const events = new EventSource("api/status");
    events.onmessage = (event: MessageEvent<string>) => setStatus(JSON.parse(event.data) as Status);
    events.onerror = () =>
      setStatus((last) => ({ ...last, lost: "minicp ui has stopped. Run it again, and open its new address." }));
    return () => events.close();
  }, []);
  return status;
}

async function ask<T>(address: string, signal: AbortSignal): Promise<Answer<T>> {
  try {
    const response = await fetch(address, { signal });
    return response.ok ? { data: (await response.json()) as T } : { error: await response.text() };
  } catch {
    return { error: "minicp ui does not answer." };
  }
}

interface Options {
  /** Show the answer to the last parameters until that to the new ones is there. */
  keep?: boolean;
  /** Do not ask again when the cluster changes. */
  once?: boolean;
  /** Also ask again after this many milliseconds, for what changes without a write. */
  every?: number;
}

/** Asks the server, and again after each change of the cluster, one request at a time. Without parameters it asks nothing. */
export function useAnswer<Path extends keyof Answers>(
  path: Path,
  parameters: Parameters | undefined,
  { keep, once, every }: Options = {},
): Answer<Answers[Path]> {
  const pairs = Object.entries(parameters ?? {}).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, value]] : [])),
  );
  const address = parameters && `api/${path}?${new URLSearchParams(pairs)}`;
  const current = useContext(Version);
  const version = once ? 0 : current;
  const [last, setLast] = useState<Answer<Answers[Path]> & { address?: string; version?: number }>({});
  const latest = useRef(version);
  latest.current = version;
  // This stays the same while a request is under way, so a change of the cluster does not abort it.
  const outdated = last.address !== address || last.version !== version ? last : undefined;
  useEffect(() => {
    if (!address || !outdated) {
      return;
    }
    const request = new AbortController();
    const asked = latest.current;
    void ask<Answers[Path]>(address, request.signal).then((answer) => {
      if (!request.signal.aborted) {
        setLast({ ...answer, address, version: asked });
      }
    });
    return () => request.abort();
  }, [address, outdated]);
  useEffect(() => {
    const timer = every ? setTimeout(() => setLast({ ...last, version: undefined }), every) : undefined;
    return () => clearTimeout(timer);
  }, [every, last]);
  return address && (keep || last.address === address) ? last : {};
}
