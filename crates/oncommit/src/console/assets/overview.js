// Every flow at a glance: its source, its entry, and where it leads.

import { post } from "./api.js";
import { sparkline } from "./chart.js";
import { ago, compact, count, lag, rate, seconds } from "./format.js";
import { action, badge, empty, fill, h, heading, icon, link, prose, svg, tile } from "./parts.js";

const PLACES = {
  archive: ["Archive", "Parquet"],
  bus: ["Bus", "Topics"],
  email: ["Email", "Action"],
  webhook: ["Webhook", "Action"],
  save: ["PDF files", "Action"],
  print: ["Printer", "Action"],
  command: ["Command", "Action"],
};
const PAGES = { load: "loads", rollup: "rollups", purge: "purges", reaction: "deliveries", topic: "conflicts" };

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const lately = (rates = []) => sum(rates.slice(-5)) / Math.max(1, rates.slice(-5).length);

export function pauser(entry, status) {
  const verb = status?.state === "paused" ? "resume" : "pause";
  const button = action(verb === "pause" ? "Pause" : "Resume", () => post(`entries/${entry.name}/${verb}`), "small");
  button.dataset.key = `pause ${entry.name} ${entry.database}`;
  button.ariaLabel = `${verb} ${entry.name}`;
  return button;
}

export default function overview(world) {
  const { entries, databases } = world.outline;
  const [tiles, wires, nodes] = [h("div.tiles"), svg("svg.wires", { "aria-hidden": "true" }), new Map()];
  const node = (side, name, isDatabase) => {
    const [title, about] = isDatabase ? [name, databases.find((it) => it.name === name).engine] : PLACES[name];
    const key = `${side} ${isDatabase} ${name}`;
    if (!nodes.has(key)) nodes.set(key, h(`div.node.${side}`, icon(isDatabase ? "database" : name), h("div", h("strong", title), h("span.faint", about))));
    return nodes.get(key);
  };
  const flows = entries.map((entry) => ({
    entry,
    ...flowCard(world, entry),
    from: entry.kind === "rollup" ? [] : [node("from", entry.database, true)],
    to: entry.to.map((name) => node("to", name, ["load", "rollup"].includes(entry.kind))),
  }));
  const links = flows.flatMap((flow) => [...flow.from.map((it) => [it, flow.card]), ...flow.to.map((it) => [flow.card, it])].map(
    ([start, end]) => ({ flow, start, end, path: svg("path") }),
  ));
  const graph = h("div.graph", fill(wires, links.map(({ path }) => path)), h("div.entries", flows.map(({ card }) => card)), [...nodes.values()]);
  new ResizeObserver(() => lay(graph, [...nodes.values()], links)).observe(graph);

  const update = () => {
    fill(tiles, summary(world));
    flows.forEach((flow) => flow.update());
    for (const { flow, path } of links) {
      const key = world.key(flow.entry);
      path.setAttribute("class", `${world.statuses.get(key)?.state} ${lately(world.rates.get(key)) > 0 ? "moving" : ""}`);
    }
  };
  const nothing = empty("overview", "Nothing to do yet", "`oncommit init URL` writes a config with a first load.");
  return { parts: [heading("Overview", "What flows where, as it happens."), entries.length ? [tiles, graph] : nothing], update };
}

function summary(world) {
  const statuses = [...world.statuses.values()];
  const [stuck, paused] = ["stuck", "paused"].map((state) => statuses.filter((status) => status.state === state).length);
  const unheard = world.outline.entries.length - statuses.length;
  const [mood, words] = stuck ? ["bad", `${stuck} stuck`] : unheard ? ["calm", "Asking…"] : paused ? ["warm", `${paused} paused`] : ["good", "All is well"];
  const all = [...world.rates.values()];
  const length = Math.max(0, ...all.map((rates) => rates.length));
  const total = Array.from({ length }, (_, index) => sum(all.map((rates) => rates.at(index - length))));
  const slowest = statuses.toSorted((a, b) => b.lag_seconds - a.lag_seconds)[0];
  const health = tile("Health", words, h("span.faint", `of ${count(world.outline.entries.length, "flow")}`));
  health.classList.add(mood);
  return [
    health,
    tile("Throughput", rate(lately(total)), sparkline(total)),
    tile("Longest lag", seconds(slowest?.lag_seconds ?? 0), h("span.faint", slowest?.lag_seconds ? slowest.name : stuck ? "of those that work" : "nothing waits")),
    tile("Backlog", compact(sum(statuses.map((status) => status.backlog))), h("span.faint", "changes and messages")),
  ];
}

function flowCard(world, entry) {
  const [state, figures, reason, control] = [h("div"), h("dl.figures"), h("p.reason"), h("div")];
  const ends = h("span.ends", `${entry.database} → ${entry.to.join(", ")} · `);
  const title = h("div.title", link(`${PAGES[entry.kind]}/${entry.name}`, entry.name), h("span.faint", ends, `${entry.kind} · ${entry.about}`));
  const card = h("article.flow", h(`span.kind.${entry.kind}`, icon(entry.kind)), title, figures, state, control, reason);
  const figure = (name, value) => h("div", h("dt", name), h("dd", value));
  let shown = "";
  const update = () => {
    const status = world.statuses.get(world.key(entry));
    if (!status) return fill(state, badge("asking"));
    const speed = rate(lately(world.rates.get(world.key(entry))));
    fill(figures, ["purge", "rollup"].includes(entry.kind)
      ? status.loaded_at && figure("last batch", ago(status.loaded_at))
      : [figure("rate", speed), figure("lag", lag(status)), figure("backlog", compact(status.backlog))]);
    // Left alone otherwise, so that a reason can be selected and a button pressed.
    if (shown === (shown = `${status.state} ${status.reason}`)) return;
    card.className = `flow ${status.state}`;
    fill(state, badge(status.state));
    fill(reason, prose(status.reason ?? ""));
    fill(control, pauser(entry, status));
  };
  return { card, update };
}

// Puts each node level with its entries, clear of the one above, and draws the wires.
function lay(graph, nodes, links) {
  const middle = (element) => element.offsetTop + element.offsetHeight / 2;
  for (const side of ["from", "to"]) {
    const wanted = (node) => {
      const cards = links.filter(({ start, end }) => start === node || end === node).map(({ flow }) => middle(flow.card));
      return sum(cards) / cards.length;
    };
    let free = 0;
    for (const node of nodes.filter((node) => node.classList.contains(side)).sort((a, b) => wanted(a) - wanted(b))) {
      const top = Math.max(free, wanted(node) - node.offsetHeight / 2);
      node.style.top = `${top}px`;
      free = top + node.offsetHeight + 10;
    }
    if (side === "to") graph.style.minHeight = `${free}px`;
  }
  for (const { start, end, path } of links) {
    const [left, right] = [start.offsetLeft + start.offsetWidth, end.offsetLeft];
    const bend = (left + right) / 2;
    path.setAttribute("d", `M${left} ${middle(start)}C${bend} ${middle(start)} ${bend} ${middle(end)} ${right} ${middle(end)}`);
  }
}
