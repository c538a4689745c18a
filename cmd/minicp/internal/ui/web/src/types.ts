// Generated from the server's Go types by `make page`.

export type Health = "Waiting" | "Unready" | "Ready" | "Failed" | "Done" | "Ending" | "Gone";

export interface Cause {
  cause: string;
  excluded?: boolean;
  nodes: number;
}

export interface ControlCause {
  revision: number;
  user?: string;
  object?: ControlObject;
}

export interface ControlChange {
  field: string;
  old?: string;
  new?: string;
}

export interface ControlObject {
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

export interface ControlState {
  uid: string;
  owner?: V1OwnerReference;
  labels?: Partial<Record<string, string>>;
  status?: string;
  health?: string;
  restarts?: number;
}

export interface ControlWrite {
  kind?: string;
  apiVersion?: string;
  sequence: number;
  time: string;
  revision?: number;
  user: string;
  verb: string;
  object: ControlObject;
  changes?: ControlChange[];
  code?: number;
  cause?: ControlCause;
  state?: ControlState;
}

export interface Details {
  status: string;
  health: Health;
  facts: Fact[];
  node?: string;
  containers?: string[];
  pods?: Pod[];
  events?: Event[];
  eventsError?: string;
  yaml: string;
  commands?: string[];
}

export interface Event {
  time: string;
  warning: boolean;
  reason: string;
  message: string;
  count: number;
}

export interface Fact {
  name: string;
  values?: string[];
}

export interface Lane {
  id: string;
  resource: string;
  namespace?: string;
  name: string;
  labels?: Partial<Record<string, string>>;
  depth: number;
  marks?: Mark[];
}

export interface Log {
  text: string;
}

export interface Mark {
  sequence: number;
  revision?: number;
  time: number;
  action: string;
  status?: string;
  health?: Health;
  restarted?: boolean;
  rejected?: boolean;
}

export interface Node {
  name: string;
  status: string;
  health: Health;
  taints?: string[];
  use: Use;
  pods: number;
}

export interface NodeGroup {
  name: string;
  use: Use;
  nodes: Node[];
}

export interface NodeMap {
  groups?: NodeGroup[];
  resources?: string[];
  namespaces?: string[];
  pending?: PendingPods[];
  totalNodes: number;
  matchedPods: number;
}

export interface PendingPods {
  first: Pod;
  count: number;
}

export interface Placement {
  state: string;
  answer: string;
  fixes?: TwinFix[];
  notes?: string[];
  causes?: Cause[];
  nodes?: Partial<Record<string, Verdict>>;
}

export interface Pod {
  namespace: string;
  name: string;
  workload: string;
  status: string;
  health: Health;
}

export interface Problems {
  report: TwinReport;
  time?: string;
  zones?: string[];
  nodes?: string[];
  command: string;
}

export interface ReadinessRef {
  kind: string;
  namespace?: string;
  name: string;
}

export interface SavedHistory {
  title: string;
  timeline: Timeline;
  writes?: ControlWrite[];
}

export interface Status {
  cluster: string;
  loaded: boolean;
  lost?: string;
  version: number;
}

export interface Timeline {
  lanes?: Lane[];
  missing?: string;
}

export interface TwinCapacity {
  withoutPreemption: TwinLimit;
  withPreemption: TwinLimit;
}

export interface TwinFix {
  changes: string[];
  commands?: string[];
  places: number;
  of: number;
  node?: string;
  impact: TwinImpact;
}

export interface TwinHarm {
  workload: ReadinessRef;
  pods: number;
  wanted: number;
  readyBefore: number;
  ready: number;
  pending?: string[];
  cause: string;
  answer: string;
}

export interface TwinImpact {
  harmed?: TwinHarm[];
  replaced?: TwinPodCount[];
  placed?: TwinPodCount[];
  preemptions?: TwinPreemption[];
  brokenBudgets?: string[];
}

export interface TwinLimit {
  pods: number;
  cause?: string;
  answer: string;
}

export interface TwinNodeGroup {
  pool: string;
  zone?: string;
  count: number;
  like?: string;
  capacity?: Partial<Record<string, string>>;
}

export interface TwinPodCount {
  workload: ReadinessRef;
  pods: number;
}

export interface TwinPreemption {
  node: string;
  preemptor: ReadinessRef;
  victims: TwinVictim[];
}

export interface TwinProblem {
  object: ReadinessRef;
  state: string;
  cause?: string;
  answer: string;
  pods?: string[];
  pending?: boolean;
  terminating?: boolean;
  fixes?: TwinFix[];
}

export interface TwinRefusal {
  object: ReadinessRef;
  node?: string;
  budget?: string;
  message: string;
}

export interface TwinReport {
  stuck: boolean;
  problems: TwinProblem[];
  nodes: number;
  pods: number;
  notes?: string[];
}

export interface TwinResult {
  ok: boolean;
  verdict: string;
  summary: string;
  nodes?: string[];
  harmed?: TwinHarm[];
  replaced?: TwinPodCount[];
  placed?: TwinPodCount[];
  preemptions?: TwinPreemption[];
  brokenBudgets?: string[];
  blocked?: TwinRefusal[];
  each?: TwinResult[];
  fit?: TwinCapacity;
  needed?: TwinNodeGroup[];
  unhelped?: TwinProblem[];
  addedNodes?: TwinNodeGroup[];
  placedByAddedNodes?: TwinPodCount[];
  notes?: string[];
}

export interface TwinVictim {
  namespace: string;
  name: string;
  uid?: string;
  priority: number;
  nominated?: boolean;
  workload: ReadinessRef;
}

export interface Use {
  share: number;
  text: string;
}

export interface V1OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface Verdict {
  cause: number;
  detail: string;
  victims?: string[];
}

export interface WhatIf {
  result: TwinResult;
  command: string;
}
