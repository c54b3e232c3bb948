// Signing in, the frame around each page, and the status that they all follow.

import { get, signIn, signOut } from "./api.js";
import conflicts from "./conflicts.js";
import deliveries from "./deliveries.js";
import { compact } from "./format.js";
import load from "./load.js";
import overview from "./overview.js";
import { choice, empty, failure, fill, h, heading, icon, link, prose } from "./parts.js";
import purge from "./purge.js";
import rollup from "./rollup.js";

// Each has its path, title, kind of entry and page. A page that is about one entry says what to add where there is none.
const SECTIONS = [
  ["", "Overview", "overview", overview],
  ["loads", "Loads", "load", load, "Add `[loads.NAME]` to the config, to keep a warehouse equal to a database."],
  ["rollups", "Rollups", "rollup", rollup, "Add `[rollups.NAME]` to the config, for figures by day to year, with forecasts."],
  ["purges", "Purges", "purge", purge, "Add `[purges.NAME]` to the config, to move old rows to an archive."],
  ["deliveries", "Deliveries", "reaction", deliveries],
  ["conflicts", "Conflicts", "topic", conflicts],
];
const SAMPLES = 60;

// `statuses` and `rates` are by `key`. A rate is a list, newest last.
const world = { outline: null, statuses: new Map(), rates: new Map(), key: (entry) => `${entry.name} ${entry.database}` };
const [main, navigation, alarm] = [h("main", { tabindex: -1 }), h("nav", { "aria-label": "Pages" }), h("div.alarm")];
let page = {};

function drawNavigation() {
  const current = location.hash.split("/")[1] ?? "";
  const item = ([path, title, kind]) => {
    const statuses = [...world.statuses.values()].filter((status) => status.kind === kind);
    const counts = statuses.map((status) => status.unsettled ?? +(status.state === "stuck"));
    // Each service of a topic knows of the same conflicts.
    const byName = Map.groupBy(counts, (count, index) => statuses[index].name);
    const waiting = [...byName.values()].reduce((sum, counts) => sum + Math.max(...counts), 0);
    const anchor = link(path, icon(kind), h("span", title), waiting > 0 && h(`span.count.${kind}`, compact(waiting)));
    anchor.ariaCurrent = path === current ? "page" : null;
    return anchor;
  };
  const items = SECTIONS.map(item);
  if (items.map((it) => it.outerHTML).join("") !== navigation.innerHTML) fill(navigation, items);
}

function route() {
  const [path = "", name] = location.hash.split("/").slice(1).map(decodeURIComponent);
  const [, title, kind, open, advice] = SECTIONS.find(([known]) => known === path) ?? SECTIONS[0];
  const entries = world.outline.entries.filter((entry) => entry.kind === kind);
  const entry = entries.find((entry) => entry.name === name) ?? entries[0];
  const choose = (name) => (location.hash = `/${path}/${name}`);
  if (advice && !entry) page = { parts: [heading(title), empty(kind, `No ${title.toLowerCase()}`, advice)] };
  else page = open(world, advice ? entry : name);
  fill(main, advice && entries.length > 1 && choice(title, entries.map(({ name }) => [name]), entry.name, choose), page.parts);
  document.title = `${title} · oncommit`;
  drawNavigation();
  page.update?.();
  page.refresh?.();
}

async function poll() {
  const statuses = await get("status");
  for (const status of statuses) {
    const [key, at] = [world.key(status), performance.now()];
    const before = world.statuses.get(key);
    const rate = before ? Math.max(0, ((status.handled - before.handled) * 1000) / (at - before.at)) : null;
    if (rate != null) world.rates.set(key, [...(world.rates.get(key) ?? []), rate].slice(-SAMPLES));
    world.statuses.set(key, { ...status, at });
  }
  drawNavigation();
  page.update?.();
}

// Each look waits for the last, and for longer the slower that was.
async function repeat(work, pause) {
  for (;;) {
    const start = performance.now();
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, Math.max(pause, 3 * (performance.now() - start))));
  }
}

function drawFrame() {
  const setTheme = (theme) => {
    document.documentElement.dataset.theme = localStorage.theme = theme;
    fill(themes, choice("Theme", [["auto", "Auto"], ["light", "Light"], ["dark", "Dark"]], theme, setTheme));
  };
  const themes = h("div");
  setTheme(localStorage.theme ?? "auto");
  const leave = h("button.quiet", { onclick: () => signOut().then(() => location.reload()) }, "Sign out");
  const brand = h("div.brand", h("img", { src: "icon.svg", alt: "" }), "oncommit", h("span.faint", world.outline.version));
  const skip = h("button.skip.button", { onclick: () => main.focus() }, "Skip to the page");
  fill(document.body, skip, h("aside", brand, navigation, h("footer", themes, leave)), h("div.page", alarm, main), h("div", { id: "toast" }));
}

function askToSignIn({ hasPassword }) {
  const [input, said] = [h("input", { type: "password", id: "password", autocomplete: "current-password", required: true }), h("div")];
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value).then(start, (error) => fill(said, failure(error.status === 401 ? new Error("That is not the password.") : error)));
  };
  const form = h("form", { onsubmit }, h("label", { for: "password" }, "Password"), input, h("button.button.primary", "Sign in"), said);
  const advice = h("p.faint", prose("Open the link that `oncommit run` showed. It is also in `.oncommit/console-link`, beside the config."));
  fill(document.body, h("main.door.card", h("img", { src: "icon.svg", alt: "" }), h("h1", "Sign in to oncommit"), hasPassword ? form : advice));
  input.focus();
}

async function start() {
  try {
    world.outline = await get("outline");
  } catch (error) {
    if (error.status !== 401) return fill(document.body, h("main.door", failure(error)));
    delete localStorage.token;
    return askToSignIn(error);
  }
  drawFrame();
  route();
  const complain = (error) => (error.status === 401 ? location.reload() : fill(alarm, failure(error)));
  repeat(() => poll().then(() => fill(alarm), complain), 1000);
  repeat(() => page.refresh?.(), 2000);
}

// Says whether the address had one. It is taken out of the history.
function takeToken() {
  const token = location.hash.match(/^#token=(\w+)$/)?.[1];
  if (token) history.replaceState(null, "", "#/");
  return token && (localStorage.token = token);
}

addEventListener("hashchange", () => {
  if (takeToken() || !world.outline) return location.reload();
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.documentElement.dataset.theme = localStorage.theme ?? "auto";
takeToken();
start();
