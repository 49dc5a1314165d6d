// The report, checked and cross-linked. Later scripts trust these types: a missing or mistyped
// field has become "", null or an empty list.

const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const record = (value) => (isRecord(value) ? value : {});
const list = (value) => (Array.isArray(value) ? value : []);
const records = (value) => list(value).filter(isRecord);
const number = (value) => (Number.isFinite(value) ? value : null);

// Controls, and the marks that would reorder the text around a name, are spelled out.
function text(value) {
  const spell = (c) => {
    const hex = c.charCodeAt(0).toString(16);
    return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, "0")}`;
  };
  const controls = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
  return typeof value === "string" ? value.replace(controls, spell) : "";
}

const SOURCES = ["measured", "estimated", "simulated", "unknown"]; // In order of weakness.
const source = (value) => (SOURCES.includes(value) ? value : "unknown");
const weakest = (sources) => SOURCES.findLast((s) => sources.includes(s)) ?? "unknown";

// TFLite names a fused node after all of its parts, joined by semicolons.
const brief = (name) => (name.length > 60 ? name.replace(/;.*/, ";…") : name);

function readError(value) {
  const error = record(value);
  return {
    relative: number(error.relative),
    cosine: number(error.cosine),
    maxAbs: number(error.max_abs),
  };
}

function readVerdict(verdict) {
  return {
    filter: text(verdict.filter),
    text: text(verdict.text) || text(verdict.code),
    latency: number(verdict.latency_ms),
    power: number(verdict.power_mw),
    utilization: number(verdict.utilization),
    ownError: readError(verdict.own_error),
    inheritedError: readError(verdict.inherited_error),
  };
}

function readNode(node, position) {
  const index = number(node.index) ?? position;
  const op = text(node.op) || "?";
  const verdicts = Object.entries(record(node.targets)).filter(([, v]) => isRecord(v));
  return {
    index,
    op,
    subgraph: number(node.subgraph) ?? 0,
    name: text(node.name) || `${op} ${index}`,
    inputs: list(node.inputs).map(text),
    outputs: list(node.outputs).map(text),
    isConstant: Array.isArray(node.inputs) && node.inputs.length === 0,
    macs: number(node.macs),
    weightBytes: number(node.weight_bytes),
    regionNumber: number(node.region),
    target: text(node.target) || "?",
    latency: number(node.latency_ms),
    power: number(node.power_mw),
    rewrites: list(node.rewrites).map(text),
    reasonCode: text(record(node.reason).code),
    reason: text(record(node.reason).text),
    verdicts: new Map(verdicts.map(([target, v]) => [text(target), readVerdict(v)])),
    slice: null,
    producers: [],
  };
}

function readRegion(region, position) {
  const accuracy = record(region.accuracy);
  return {
    number: number(region.region) ?? position,
    subgraph: number(region.subgraph) ?? 0,
    state: text(region.state),
    provisional: region.provisional === true,
    cpuLatency: number(region.cpu_latency_ms),
    powerSource: source(region.power_source),
    nodeTimes: new Map(Object.entries(record(region.node_times)).map((pair) => pair.map(text))),
    candidates: records(region.candidates).map((candidate) => ({
      name: text(candidate.name),
      slices: number(candidate.slices),
      latency: number(candidate.latency_ms),
      source: source(candidate.source),
      error: number(candidate.error),
      chosen: candidate.chosen === true,
      note: text(candidate.note),
    })),
    realSamples: number(accuracy.real_samples) ?? 0,
    syntheticSamples: number(accuracy.synthetic_samples) ?? 0,
    judgedOn: text(accuracy.judged_on),
    outputs: records(accuracy.outputs).map((output) => ({
      name: text(output.name),
      error: number(output.error),
      floor: number(output.floor),
      budget: number(output.budget),
      cosine: number(output.cosine),
      top1: number(output.top1_agreement),
    })),
  };
}

function readSlices(report, nodes, regions) {
  const byIndex = new Map(nodes.map((node) => [`${node.subgraph} ${node.index}`, node]));
  return records(report.slices).map((given, position) => {
    const region = regions.get(given.region);
    const slice = {
      number: position,
      region,
      target: text(given.target) || "?",
      latency: number(given.latency_ms),
      source: source(given.source),
      inputBytes: number(given.input_bytes),
      outputBytes: number(given.output_bytes),
      nodes: list(given.nodes)
        .map((index) => byIndex.get(`${region?.subgraph ?? 0} ${number(index)}`))
        .filter(Boolean),
    };
    for (const node of slice.nodes) node.slice ??= slice;
    return slice;
  });
}

function linkProducers(nodes) {
  const makers = new Map();
  for (const node of nodes)
    for (const name of node.outputs) if (name) makers.set(`${node.subgraph} ${name}`, node);
  for (const node of nodes) {
    const found = new Set(node.inputs.map((name) => makers.get(`${node.subgraph} ${name}`)));
    node.producers = [...found].filter((producer) => producer && producer !== node);
  }
}

// The targets in use come first, so that they get the clearest colours.
function readTargets(nodes, backends) {
  const counts = new Map();
  for (const node of nodes) counts.set(node.target, (counts.get(node.target) ?? 0) + 1);
  for (const node of nodes)
    for (const name of node.verdicts.keys()) if (!counts.has(name)) counts.set(name, 0);
  const targets = new Map();
  let others = 0;
  for (const [name, count] of counts) {
    const plain = name === "cpu" || name === "host";
    const backend = backends.find((b) => b.name === name.split("/")[0]);
    targets.set(name, {
      name,
      count,
      colour: plain ? name : `colour-${others % 6}`,
      letter: plain ? "" : String.fromCharCode(65 + (others++ % 26)),
      source: backend?.source ?? "unknown",
    });
  }
  return targets;
}

function readModel(value) {
  const report = record(value);
  const summary = record(report.summary);
  const nodes = records(report.nodes).map(readNode);
  const regions = new Map(records(report.regions).map(readRegion).map((r) => [r.number, r]));
  const slices = readSlices(report, nodes, regions);
  const backends = records(report.backends).map((backend) => ({
    name: text(backend.name),
    kind: text(backend.kind),
    usable: backend.usable !== false,
    about: text(backend.problem) || `${text(backend.device)} ${text(backend.version)}`,
    source: source(backend.source),
    unused: text(record(backend.unused).text),
    remedy: text(record(backend.unused).remedy),
  }));
  linkProducers(nodes);
  for (const node of nodes) node.region = regions.get(node.regionNumber) ?? node.slice?.region;
  const sources = slices.map((slice) => slice.source);
  if (SOURCES.includes(summary.source)) sources.push(summary.source);
  return {
    report,
    nodes,
    slices,
    backends,
    regions: [...regions.values()],
    targets: readTargets(nodes, backends),
    latency: number(summary.latency_ms),
    cpuLatency: number(summary.cpu_latency_ms),
    power: number(summary.power_mw),
    memory: number(summary.memory_mb),
    source: weakest(sources),
  };
}

const NODE_TIMES = new Map([
  ["engine", "come from the engine's own profile"],
  ["pieces", "come from slices timed alone: the engine gives no per-node times"],
  ["shared_out", "are a slice's time divided by work: the engine gives no per-node times"],
  ["estimate", "are estimates: nothing was timed"],
]);

// Where the figures for `node` on the target `name` come from.
function nodeSource(model, node, name) {
  const target = model.targets.get(name);
  const known = [target?.source, name === node.target ? node.slice?.source : null];
  const sources = known.filter((s) => s && s !== "unknown");
  const times = node.region?.nodeTimes.get(name);
  if (times) sources.push(["engine", "pieces"].includes(times) ? "measured" : "estimated");
  return weakest(sources);
}
