// One load, and each of its tables.

import { get } from "./api.js";
import { ago, bytes, count, lag, number } from "./format.js";
import { pauser } from "./overview.js";
import { badge, card, empty, fill, h, heading, live, notice, prose, table, tile } from "./parts.js";

const SHOWN = 200;
const COLUMNS = [
  ["Table", (it) => [h("strong", it.table), it.lands_as !== it.table && h("span.faint", ` → ${it.lands_as}`)]],
  ["State", (it) => badge(it.state)],
  ["Rows, about", (it) => number(it.estimated_rows), "number"],
  ["Columns", (it) => it.columns, "number"],
  ["Key", (it) => (it.key ? h("code", it.key) : h("span.faint", "none"))],
  ["Why it waits", (it) => prose(it.reason ?? ""), "wide"],
];

export default function load(world, entry) {
  const [control, tiles, reason, list] = [h("div"), h("div.tiles"), h("div"), h("div")];
  let [tables, shown] = [[], ""];
  const draw = () => {
    const found = tables.filter((it) => it.table.toLowerCase().includes(search.value.toLowerCase()));
    if (!found.length) return empty("load", "No tables", tables.length ? "None has that in its name." : "A new one that matches `tables` is picked up.");
    const rest = found.length > SHOWN && h("p.faint.rest", `And ${count(found.length - SHOWN, "more table")}. Search to find them.`);
    return [table(COLUMNS, found.slice(0, SHOWN)), rest];
  };
  const search = h("input", { type: "search", placeholder: "Find a table", "aria-label": "Find a table", oninput: () => fill(list, draw()) });
  const rank = (it) => ["new", "copying", "stuck"].indexOf(it.state);
  const refresh = live(list, () => get(`loads/${entry.name}/tables`), (all) => {
    tables = all.toSorted((a, b) => rank(b) - rank(a));
    return draw();
  });
  const update = () => {
    const status = world.statuses.get(world.key(entry));
    if (!status) return;
    fill(tiles,
      tile("Handled", number(status.handled), h("span.faint", "rows, since this process began")),
      tile("Lag", lag(status), h("span.faint", `last batch ${ago(status.loaded_at)}`)),
      tile("Backlog", number(status.backlog), h("span.faint", "changes")),
      tile("Held on the source", bytes(status.held_bytes), h("span.faint", entry.about)));
    if (shown === (shown = `${status.state} ${status.reason}`)) return;
    fill(control, badge(status.state), pauser(entry, status)).className = "actions";
    fill(reason, status.reason && notice(status.state === "stuck" ? "bad" : "warm", status.reason));
  };
  const title = heading(entry.name, `Loads ${entry.database} into ${entry.to[0]}.`, control);
  return { parts: [title, reason, tiles, card(null, h("div.bar", h("h2", "Tables"), search), list)], update, refresh };
}
