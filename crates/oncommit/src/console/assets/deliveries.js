// The messages that have not gone, and one of them in full.

import { download, get, getExact, post } from "./api.js";
import { moment } from "./format.js";
import { action, badge, card, choice, empty, fill, h, heading, link, live, notice, prose, table } from "./parts.js";

const SHOWN = 100;
const STATES = [[undefined, "All"], ["queued", "Queued"], ["failed", "Failed"], ["dead", "Dead"]];
const COLUMNS = [
  ["Message", (it) => link(`deliveries/${it.id}`, `${it.reaction} #${it.id.split("-").at(-1)}`)],
  ["State", (it) => badge(it.state)],
  ["Queued", (it) => moment(it.at)],
  ["Tries", (it) => it.tries, "number"],
  ["Why it has not gone", (it) => prose(it.reason ?? ""), "wide"],
];

// `name` is a reaction's, a delivery's id, or nothing.
export default function deliveries(world, name) {
  const reactions = world.outline.entries.filter((entry) => entry.kind === "reaction").map((entry) => entry.name);
  if (name && !reactions.includes(name)) return one(name);
  const title = (...actions) => heading("Deliveries", "Messages that have not gone yet. Delivered ones are not kept.", actions);
  if (!reactions.length) return { parts: [title(), empty("reaction", "No reactions", "Add `[reactions.NAME]` to the config, to act on each commit.")] };
  const [states, list] = [h("div"), h("div")];
  let state;
  const read = () => get(name ? `reactions/${name}/deliveries` : "deliveries", { state, limit: SHOWN });
  const refresh = live(list, read, (rows) => {
    if (!rows.length) return empty("good", "Nothing is waiting", "A message that is queued, failing or dead would show here.");
    return [table(COLUMNS, rows), rows.length >= SHOWN && h("p.faint.rest", `The oldest ${SHOWN} of each reaction.`)];
  });
  const choose = (chosen) => {
    fill(states, choice("State", STATES, (state = chosen), choose));
    refresh();
  };
  fill(states, choice("State", STATES, state, choose));
  const names = choice("Reaction", [["", "All"], ...reactions.map((name) => [name])], name ?? "", (name) => (location.hash = `/deliveries/${name}`));
  const retryAll = name && action("Retry all that failed", () => post(`reactions/${name}/retry`).finally(refresh));
  return { parts: [title(retryAll), card(null, h("div.bar", names, states), list)], refresh };
}

function one(id) {
  const [body, path] = [h("div.stack"), `deliveries/${encodeURIComponent(id)}`];
  const act = (verb, options) => async () => {
    const result = await post(`${path}/${verb}`, options);
    location.hash = "/deliveries";
    return result;
  };
  const discard = async () => confirm("Discard this message? It will never be sent.") && act("discard")();
  const open = async () => void h("a", { href: URL.createObjectURL(await download(`${path}/document`)), target: "_blank" }).click();
  const draw = ([it]) => {
    const retries = it.state !== "queued" && it.message && [
      action("Retry", act("retry"), "primary"),
      (it.preview || it.has_document) && action("Render again and retry", act("retry", { rerender: true })),
    ];
    const facts = { State: badge(it.state), Queued: moment(it.at), Tries: JSON.stringify(it.tries), "Next try": it.next_try && moment(it.next_try), Done: it.done };
    return [
      heading(`${it.reaction} #${id.split("-").at(-1)}`, h("code", id), it.has_document && action("Open the PDF", open), retries, action("Discard", discard, "danger")),
      it.reason && notice(it.state === "dead" ? "bad" : "warm", it.reason),
      card(null, list(facts, "facts")),
      h("div.columns", it.preview && email(it.preview), it.message && card("Message", h("pre", { tabindex: 0 }, JSON.stringify(it.message, null, 2)))),
    ];
  };
  live(body, () => getExact(path), draw)();
  return { parts: [h("p", link("deliveries", "← Deliveries")), body] };
}

const list = (facts, kind) => h(`dl.${kind}`, Object.entries(facts).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))));

// Its HTML is shown in a frame that can run and fetch nothing.
function email({ from, to, subject, text, html, attachments }) {
  const body = html ? h("iframe", { sandbox: true, srcdoc: html, title: "The email" }) : h("p.letter", text);
  return card("Email", list({ From: from, To: to.join(", "), Subject: h("strong", subject), Attached: attachments.join(", ") }, "envelope"), body);
}
