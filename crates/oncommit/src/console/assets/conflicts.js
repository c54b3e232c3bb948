// Writes to a topic that conflicted, each with both sides.

import { getExact, post } from "./api.js";
import { moment } from "./format.js";
import { action, choice, empty, fill, h, heading, live, notice } from "./parts.js";

const SHOWN = 50;

export default function conflicts(world, topic) {
  const [filter, list] = [h("div"), h("div.stack")];
  const title = heading("Conflicts", "Each was settled by its topic's policy. The write that lost is kept here, for you to accept or reverse.", filter);
  if (!world.outline.entries.some((entry) => entry.kind === "topic")) {
    return { parts: [title, empty("topic", "No topics", "Add `[topics.NAME]` to the config, to share data between services.")] };
  }
  let all = false;
  const read = () => getExact(topic ? `topics/${encodeURIComponent(topic)}/conflicts` : "conflicts", { all, limit: SHOWN });
  const refresh = live(list, read, (rows) => {
    if (!rows.length) return empty("good", "No conflicts", "Edits of one field in two services at once would show here.");
    return [rows.map((conflict) => sides(conflict, refresh)), rows.length >= SHOWN && h("p.faint", `The newest ${SHOWN}.`)];
  });
  const drawFilter = () => fill(filter, choice("Show", [[false, "Open"], [true, "All"]], all, (chosen) => {
    all = chosen;
    drawFilter();
    refresh();
  }));
  drawFilter();
  return { parts: [title, list], refresh };
}

function spell(field, value) {
  if (value === undefined) return h("span.faint", "not changed");
  if (field === "_exists") return value ? "kept" : "deleted";
  return value === null ? h("span.faint", "NULL") : typeof value === "string" ? value : JSON.stringify(value);
}

function sides(conflict, refresh) {
  const keep = (side, label, kind) => {
    const button = action(label, () => post(`conflicts/${conflict.id}/resolve`, { keep: side }).finally(refresh), kind);
    button.dataset.key = `${conflict.id} ${side}`;
    return button;
  };
  const fields = Object.keys({ ...conflict.loser_values, ...conflict.winner_values });
  const side = (name, verb) => {
    const stands = name === (conflict.kept ?? "winner");
    const row = (field) => h("div", h("dt", field === "_exists" ? "the row" : field), h("dd", spell(field, conflict[`${name}_values`][field])));
    const head = h("div.bar", h("h3", conflict[name]), h(`span.badge.${stands ? "following" : "idle"}`, stands ? "stands" : "lost"));
    return h(`div.side.${stands ? "stands" : ""}`, head, h("dl.envelope", fields.map(row)), !conflict.kept && keep(name, verb));
  };
  const body = conflict.error
    ? h("div.inset.stack", notice("bad", conflict.error), !conflict.kept && h("div", keep("winner", "Dismiss")))
    : h("div.sides", side("winner", "Accept this"), side("loser", "Use this instead"));
  const when = h("span.faint", conflict.kept ? "resolved · " : "", moment(conflict.at));
  return h("section.card", h("div.bar", h("h2", `${conflict.topic} `, h("code", conflict.key)), when), body);
}
