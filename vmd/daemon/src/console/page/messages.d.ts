// The parts of the API that the page uses, as the bridge writes them. The .proto files say what they mean.

type Vm = {
  pid: number;
  user: string;
  service: string;
  main: string;
  arguments: string;
  jvmArguments: string;
  hasCounters: boolean;
  javaVersion: string;
  vmName: string;
};
type Exit = { time: string; code?: number; signal?: number };
type Service = {
  name: string;
  spec: { engine: string };
  state: string;
  restarts: number;
  lastExit?: Exit;
  launchError: string;
};
type ServiceEvent = { time: string; service: string; kind: string; pid: number; exit?: Exit; detail: string };
type KeptDump = { service: string; name: string; kind: string; sizeBytes: number; writeTime: string };
type Sample = {
  pid: number;
  timeMs: number;
  cpuMs?: number;
  counters: { name: string; number?: number; text?: string }[];
};
type Flag = { name: string; value: string; manageable: boolean; changed: boolean };
type Property = { name: string; value: string };
type HistogramRow = { className: string; module: string; instances: number; bytes: number };
type BusyThread = {
  hostThreadId: number;
  cpuPercent: number;
  thread: {
    name: string;
    state: string;
    cpuMs?: number;
    frames: { className: string; method: string }[];
    text: string;
  };
};
type Deadlock = { threadNames: string[] };
type HeapClass = { name: string; instances: number; bytes: number; retainedBytes: number };
type Suspect = {
  holder: string;
  description: string;
  retainedBytes: number;
  contents: HeapClass[];
  path: { via: string; className: string; skipped: number }[];
};
type HeapReport = {
  objects: number;
  bytes: number;
  reachableBytes: number;
  cut?: { problem: string };
  suspects: Suspect[];
  classes: HeapClass[];
  duplicateStrings: { text: string; copies: number; wastedBytes: number }[];
  finalizerQueue: HeapClass[];
};
type Profile = {
  event: string;
  frequencyHz: number;
  frames: { name: string; kind: string }[];
  stacks: { frames: number[]; weight: number }[];
  warnings: string[];
};
type Session = { caller: string; role: string; calls: string[]; hostName: string; version: string };

/** Each call's answer. Bytes are in Base64. */
interface Answers {
  "Attach/DumpHeap": { header?: { id: string; size: number } };
  "Attach/FindLeaks": HeapReport;
  "Attach/GetBusyThreads": { threads: BusyThread[]; deadlocks: Deadlock[] };
  "Attach/GetFlags": { flags: Flag[] };
  "Attach/GetHistogram": { rows: HistogramRow[] };
  "Attach/GetProperties": { properties: Property[] };
  "Attach/GetReport": { text: string };
  "Attach/ListVms": { vms: Vm[] };
  "Attach/RecordProfile": Profile;
  "Attach/RunCommand": { failure: string };
  "Attach/SetFlag": object;
  "Attach/StreamCounters": Sample;
  "Console/GetSession": Session;
  "Services/ListKeptDumps": { dumps: KeptDump[] };
  "Services/ListServices": { services: Service[] };
  "Services/RestartService": Service;
  "Services/StopService": Service;
  "Services/StreamEvents": ServiceEvent;
  "Services/StreamLogs": { data: string };
}
