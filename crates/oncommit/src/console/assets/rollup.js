// One rollup: its figures as a chart, their forecast, and the latest of them.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { count, number, percent, period } from "./format.js";
import { card, choice, empty, fill, h, heading, live, prose, table } from "./parts.js";

// For each grain, how many days back to show, and how many periods ahead.
const GRAINS = { day: [120, 14], week: [740, 8], month: [1500, 6], quarter: [3000, 4], year: [9000, 2] };
const MOST_LINES = 8;
const MOST_ROWS = 24;
const BETWEEN_READS = 15_000;

export default function rollup(world, entry) {
  const { by, measures } = entry.more;
  const [controls, body, asked] = [h("div.actions"), h("div.stack"), { per: "month", measure: measures[0] }];
  const label = (row) => by.map((column) => row[column] ?? "(none)").join(" / ") || asked.measure;
  const read = async () => {
    const [options, path] = [{ ...asked }, `rollups/${entry.name}`];
    const ahead = get(`${path}/forecast`, { ...options, ahead: GRAINS[options.per][1] }).catch((error) => error.message);
    const all = await get(`${path}/report`, options);
    const from = all.length && new Date(Date.parse(all.at(-1).period) - GRAINS[options.per][0] * 86_400_000).toISOString();
    return { ...options, rows: all.filter((row) => row.period >= from), forecast: await ahead };
  };
  const show = live(body, read, (figures) => draw(figures, by, label));
  const drawControls = () => {
    const choose = (key) => (value) => {
      asked[key] = value;
      drawControls();
      show();
    };
    fill(controls,
      measures.length > 1 && choice("Measure", measures.map((name) => [name]), asked.measure, choose("measure")),
      choice("Per", Object.keys(GRAINS).map((name) => [name]), asked.per, choose("per")));
  };
  drawControls();
  let last = -Infinity;
  const refresh = () => performance.now() - last > BETWEEN_READS && (last = performance.now()) && show();
  return { parts: [heading(entry.name, `Kept in ${entry.database}, with each batch that is loaded.`, controls), body], refresh };
}

function draw({ per, measure, rows, forecast }, by, label) {
  if (!rows.length) return empty("rollup", "No figures yet", "They appear with the first rows that are loaded.");
  const coming = Array.isArray(forecast) ? forecast : [];
  const size = (rows) => rows.reduce((sum, row) => sum + Math.abs(row[measure] ?? 0), 0);
  const [groups, forecasts] = [[...Map.groupBy(rows, label)].sort(([, a], [, b]) => size(b) - size(a)), Map.groupBy(coming, label)];
  // A period that is under way would look like a fall, so its forecast stands for it.
  const isDrawn = (row) => typeof row[measure] === "number" && (!row.under_way || !coming.length);
  const periods = [...new Set([...rows, ...coming].map((row) => row.period))].sort();
  const spread = (rows) => periods.map(Map.prototype.get, new Map(rows.map((row) => [row.period, row])));
  const lines = groups.slice(0, MOST_LINES).map(([label, rows]) => ({
    label,
    known: spread(rows.filter(isDrawn)).map((row) => row?.[measure]),
    ahead: spread(forecasts.get(label) ?? []),
  }));
  const note = [
    groups.length > MOST_LINES && `The largest ${MOST_LINES} of ${count(groups.length, "group")}. `,
    coming.length ? "Dashed: the forecast. Shaded: where 80% of outcomes should lie." : prose(`No forecast: ${forecast}.`),
  ];
  const change = (name) => (row) => {
    const value = row.under_way ? null : row[`${measure}_${name}`];
    return h(`span.${value > 0 ? "up" : value < 0 ? "down" : "faint"}`, percent(value));
  };
  const columns = [
    ["Period", (row) => [period(row.period, per), row.under_way && h("span.faint", " so far")]],
    ...(by.length ? [[by.join(" / "), label]] : []),
    [measure, (row) => (typeof row[measure] === "number" ? number(Math.abs(row[measure]) < 1000 ? row[measure] : Math.round(row[measure])) : row[measure]), "number"],
    [`On the ${per} before`, change("change"), "number"],
    ["On a year before", change("year_change"), "number"],
  ];
  const latest = groups.slice(0, MOST_LINES).flatMap(([, rows]) => rows).sort((a, b) => b.period.localeCompare(a.period));
  const title = `${measure} per ${per}`;
  return [
    card(title, h("div.inset", chart({ title, grain: per, periods, lines }), h("p.faint", note))),
    card("The latest figures", table(columns, latest.slice(0, MOST_ROWS))),
  ];
}
