// One purge: what it would take now, and what it has taken.

import { get } from "./api.js";
import { count, moment, number } from "./format.js";
import { pauser } from "./overview.js";
import { action, badge, card, empty, fill, h, heading, live, notice, prose, table } from "./parts.js";

const SHOWN = 100;
const FATES = [
  ["Table", (it) => h("strong", it.table)],
  ["Rows", (it) => number(it.rows), "number"],
  ["Result", (it) => h(`span.badge.${it.result === "would go" ? "copying" : "idle"}`, it.result)],
  ["Why", (it) => prose(it.reason ?? ""), "wide"],
];
const BATCHES = [
  ["When", (it) => moment(it.at)],
  ["Table", (it) => h("strong", it.table)],
  ["Rows", (it) => number(it.rows), "number"],
  ["File", (it) => h("code", { title: it.file }, it.file.split("/").slice(-2).join("/")), "wide"],
];

export default function purge(world, entry) {
  const [control, reason, past] = [h("div.actions"), h("div"), h("div")];
  const trial = h("div", h("p.faint.rest", "It reads every row that is due and compares it with the warehouse, and changes nothing."));
  const advice = () => h("p.faint.rest", prose(`Nothing was changed. \`oncommit purge ${entry.name} --execute\` purges.`));
  const rehearse = () => live(trial, () => get(`purges/${entry.name}/dry-run`), (rows) => [table(FATES, rows), advice()])();
  const refresh = live(past, () => get(`purges/${entry.name}/batches`), (files) => {
    if (!files.length) return empty("purge", "Nothing purged yet", "Each batch will be listed here, with its Parquet files.");
    const total = `${count(files.reduce((sum, it) => sum + it.rows, 0), "row")} in ${count(files.length, "file")}.`;
    return [table(BATCHES, files.slice(0, SHOWN)), h("p.faint.rest", total)];
  });
  let shown = "";
  const update = () => {
    const status = world.statuses.get(world.key(entry));
    if (!status || shown === (shown = `${status.state} ${status.reason}`)) return;
    fill(control, badge(status.state), pauser(entry, status));
    fill(reason, status.state === "stuck" && notice("bad", status.reason));
  };
  const dryRun = card(null, h("div.bar", h("h2", "Dry run"), action("See what would go", rehearse, "primary")), trial);
  return { parts: [heading(entry.name, `Archives ${entry.about}, from ${entry.database}.`, control), reason, dryRun, card("Past batches", past)], update, refresh };
}
