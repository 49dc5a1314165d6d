// The top of the page: bars, accuracy, limits and advice.

function bars(plans) {
  const longest = largest(plans.map((plan) => plan.latency)) || 1;
  const rows = plans.map((plan) => {
    const width = `${(100 * Math.max(plan.latency ?? 0, 0)) / longest}%`;
    const remarks = [
      plan.slices > 1 && plural(plan.slices, "slice"),
      plan.error > 0 && `error ${percent(plan.error)}`,
      plan.chosen ? "chosen" : plan.note,
    ];
    const bar = html("div", { class: `bar ${plan.source}`, style: { width } });
    return html(
      "div",
      { class: plan.chosen ? "plan chosen" : "plan" },
      html("span", { class: "name" }, plan.name === "cpu" ? "CPU alone" : plan.name),
      html("div", {}, plan.latency !== null && bar),
      html("span", { class: "number" }, figure(plan.latency, " ms", plan.source)),
      html("span", { class: "note" }, remarks.filter(Boolean).join(" · ")),
    );
  });
  return html("div", { class: "bars" }, rows);
}

function totalBars(model) {
  if (model.latency === null) return null;
  const standbys = model.regions.flatMap((r) => r.candidates.filter((c) => c.name === "cpu"));
  const cpuSource = standbys.length ? weakest(standbys.map((c) => c.source)) : model.source;
  return bars([
    { name: "This plan", latency: model.latency, source: model.source, chosen: true },
    { name: "cpu", latency: model.cpuLatency, source: cpuSource },
  ]);
}

function planBars(model) {
  const raced = model.regions.filter((region) => region.candidates.length > 0);
  if (raced.length === 1 && model.regions.length === 1) return bars(raced[0].candidates);
  raced.sort((a, b) => b.cpuLatency - a.cpuLatency);
  const draw = (region) => [html("h3", {}, `Region ${region.number}`), bars(region.candidates)];
  return [totalBars(model), firstFew(raced, 2, (regions) => regions.map(draw))];
}

function caveats(model) {
  const inState = (state) => model.regions.some((region) => region.state === state);
  const left = model.targets.get("host")?.count;
  return [
    left && `The times leave out ${plural(left, "node")} that the host runs.`,
    model.regions.some((region) => region.provisional) &&
      "The times are rough: the application was busy during the race.",
    inState("probation") && "The plan is on probation: its answers are compared with the CPU's.",
    inState("estimate") && "This plan cannot run on the machine that made it.",
  ].map((sentence) => sentence && note(sentence));
}

function facts(model) {
  const counters = record(model.report.counters);
  const powered = model.regions.map((r) => r.powerSource).filter((s) => s !== "unknown");
  const rows = [
    ["Nodes", model.nodes.length, rounded],
    ["Slices", model.slices.length, rounded],
    ["Power", model.power, (value) => figure(value, " mW", weakest(powered))],
    ["Memory", model.memory, (value) => figure(value, " MB", model.source)],
    ["Calls", number(counters.runs), rounded],
    ["Fallbacks", number(counters.fallbacks), (n) => (n > 0 ? flag(false, rounded(n)) : "0")],
  ];
  const draw = ([name, value, spell]) =>
    value !== null && html("div", {}, html("dt", {}, name), html("dd", {}, spell(value)));
  return html("dl", { class: "facts" }, rows.map(draw));
}

function sourceKey() {
  const key = (from) =>
    html("span", {}, html("i", { class: `bar ${from}` }), figure(1.2, " ms", from), ` is ${from}`);
  return html("p", { class: "key", id: "sources" }, SOURCES.slice(0, 3).map(key));
}

const summaryView = (model) =>
  html("section", { id: "summary" }, planBars(model), caveats(model), facts(model), sourceKey());

function accuracyView(model) {
  const outputs = model.regions.flatMap((region) => region.outputs.map((o) => ({ ...o, region })));
  if (outputs.length === 0) return null;
  const share = (output) => output.error / output.budget || 0;
  outputs.sort((a, b) => share(b) - share(a));
  const row = ({ name, error, budget, floor, top1, region }) => [
    name,
    error === null || budget === null ? percent(error) : flag(error <= budget, percent(error)),
    percent(budget),
    percent(floor),
    percent(top1),
    `${region.realSamples} real` +
      (region.syntheticSamples ? `, ${region.syntheticSamples} synthetic` : "") +
      (region.judgedOn ? `, on ${region.judgedOn}` : ""),
  ];
  const headings = ["Output", ">Error", ">Budget", ">Noise floor", ">Same top-1", "Samples"];
  const draw = (some) => table(headings, some.map(row));
  return section("accuracy", "Accuracy against the CPU", firstFew(outputs, 4, draw));
}

function limitsView(model) {
  const powerSource = weakest(model.regions.map((region) => region.powerSource));
  const rows = records(model.report.limits).map(({ name, limit, value, met, note: why }) => [
    text(name),
    rounded(number(limit)),
    figure(number(value), "", name === "max_power_mw" ? powerSource : model.source),
    typeof met === "boolean"
      ? flag(met, met ? "met" : "missed")
      : ["not verified", text(why)].filter(Boolean).join(": "),
  ]);
  return rows.length > 0 && section("limits", "Limits", table(["Limit", ">Set", ">Plan", ""], rows));
}

function unusedView(model) {
  const rows = model.backends.filter((b) => b.unused).map((b) => [b.name, b.unused, b.remedy]);
  const headings = ["Backend", "Why", "Try"];
  return rows.length > 0 && section("unused", "Backends with no node", table(headings, rows));
}

function adviceView(model) {
  const from = model.source === "simulated" ? "simulated" : "estimated";
  const rows = records(model.report.advice)
    .map((advice) => [number(advice.gain_ms), text(advice.text)])
    .sort((a, b) => b[0] - a[0])
    .map(([gain, words]) => [figure(gain, " ms", from), words]);
  const draw = (some) => table([">Gain", "With one rejection removed"], some);
  return rows.length > 0 && section("advice", "Advice", firstFew(rows, 4, draw));
}

function setupView(model) {
  const { report } = model;
  const backends = model.backends.map((backend) => [
    backend.name,
    backend.kind,
    backend.usable ? backend.about : flag(false, backend.about),
    backend.usable && backend.source !== "unknown" && backend.source,
  ]);
  const counters = Object.entries(record(report.counters)).map(
    ([name, value]) => `${text(name).replaceAll("_", " ")} ${rounded(number(value))}`,
  );
  const version = text(report.version) && `Deputy ${text(report.version)}`;
  const about = [text(report.processor), version, text(record(report.model).fingerprint)];
  return section(
    "setup",
    "Set-up",
    backends.length > 0 && table(["Backend", "Kind", "Device", "Figures"], backends),
    note(counters.join(" · ")),
    note(about.filter(Boolean).join(" · ")),
  );
}
