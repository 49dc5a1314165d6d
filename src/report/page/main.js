// Puts the page together. The build joins the scripts in the order that build.cmake lists them.

// The node to show first: one that was blamed, or else the slowest.
function mostTelling(nodes) {
  const blamed = nodes.find((node) => ["inaccurate", "run_failed"].includes(node.reasonCode));
  return blamed ?? nodes.reduce((a, b) => (b.latency > a.latency ? b : a));
}

function showNodes(page, model) {
  const columns = findColumns(model.nodes);
  const graph = graphView(model, columns);
  const heatMaps = HEAT_MAPS.map((map) => heatView(model, columns.flat(), map));
  const views = html("div", {}, graph.element, heatMaps, tableView(model));
  page.append(html("div", { class: "explorer" }, views, detailsView(model)));
  selection.choose(mostTelling(model.nodes));
  graph.arrange();
  window.addEventListener("resize", graph.arrange);
}

function showReport(page, model) {
  const findings = [unusedView(model), limitsView(model), accuracyView(model), adviceView(model)];
  fill(page, {}, [summaryView(model), html("div", { class: "findings" }, findings)]);
  if (model.nodes.length > 0) showNodes(page, model);
  page.append(eventsView(model), setupView(model));
}

showReport(
  document.querySelector("main"),
  readModel(JSON.parse(document.getElementById("report").textContent)),
);
