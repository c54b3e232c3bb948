// Lines over time, drawn to the width that they are given.

import { compact, number, period } from "./format.js";
import { fill, h, svg } from "./parts.js";

const HEIGHT = 340;
const MARGIN = { top: 12, right: 16, bottom: 28, left: 48 };

// A point that stands alone gets a step of nothing, so that it shows.
const trace = (points) => points.map((it, index) => (!it ? "" : points[index - 1] ? `L${it}` : `M${it}h0`)).join("");

export function sparkline(values) {
  const [top, step] = [Math.max(...values, 1), 100 / Math.max(values.length - 1, 1)];
  const line = trace(values.map((value, index) => [index * step, 19 - (18 * value) / top]));
  return svg("svg.sparkline", { viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("path", { d: line }));
}

function ticks(values) {
  const [low, high] = values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [0, 0]);
  const rough = (high - low || 1) / 5;
  const step = [1, 2, 2.5, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((step) => step >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, index) => (first + index) * step);
}

// Each line has a `label`, and for each period a `known` value or one `ahead`, with its `low` and `high`.
export function chart({ title, grain, periods, lines }) {
  const [picture, tip] = [svg("svg", { height: HEIGHT, "aria-hidden": "true" }), h("div.tip", { hidden: true, role: "status" })];
  const frame = h("div.chart", { tabindex: 0, role: "group", "aria-label": `${title}. The arrow keys read each period.` }, picture, tip);
  const marks = ticks(lines.flatMap((line) => [...line.known, ...line.ahead.flatMap((it) => [it?.low, it?.high])]).filter((it) => it != null));
  const width = () => frame.clientWidth - MARGIN.left - MARGIN.right;
  const x = (index) => MARGIN.left + (width() * index) / Math.max(periods.length - 1, 1);
  const y = (value) => HEIGHT - MARGIN.bottom - ((HEIGHT - MARGIN.top - MARGIN.bottom) * (value - marks[0])) / (marks.at(-1) - marks[0]);
  const cursor = svg("path.cursor");
  let at = periods.length - 1;

  const drawLine = ({ known, ahead }, colour) => {
    const last = known.findLastIndex((value) => value != null);
    const joined = ahead.map((it, index) => it ?? (index === last && ahead[index + 1] && { forecast: known[last], low: known[last], high: known[last] }));
    const points = (values) => values.map((value, index) => typeof value === "number" && [x(index), y(value)]);
    const [middle, low, high] = ["forecast", "low", "high"].map((part) => points(joined.map((it) => it?.[part])));
    const band = svg("polygon", { points: [...high, ...low.reverse()].filter(Boolean).join(" ") });
    return svg(`g.line.c${colour}`, band, svg("path", { d: trace(points(known)) }), svg("path.ahead", { d: trace(middle) }));
  };
  const draw = () => {
    const every = Math.ceil(periods.length / Math.max(2, width() / 100));
    const grid = marks.map((mark) => [
      svg("path.grid", { d: `M${MARGIN.left} ${y(mark)}h${width()}` }),
      svg("text", { x: MARGIN.left - 8, y: y(mark) + 4, "text-anchor": "end" }, compact(mark)),
    ]);
    const date = (it, index) => index % every === 0 && x(index) < frame.clientWidth - 36 && svg("text", { x: x(index), y: HEIGHT - 6, "text-anchor": "middle" }, period(it, grain));
    fill(picture, grid, periods.map(date), cursor, lines.map(drawLine));
  };
  const point = (index) => {
    at = Math.min(Math.max(index, 0), periods.length - 1);
    const value = ({ known, ahead }) => (ahead[at] ? `${number(ahead[at].forecast)} (${compact(ahead[at].low)} to ${compact(ahead[at].high)})` : number(known[at]));
    fill(tip, h("strong", period(periods[at], grain)), lines.map((line, colour) => h(`div.c${colour}`, h("i"), line.label, h("span", value(line)))));
    tip.hidden = false;
    tip.style.left = `${Math.max(0, x(at) > frame.clientWidth / 2 ? x(at) - tip.offsetWidth - 12 : x(at) + 12)}px`;
    cursor.setAttribute("d", `M${x(at)} ${MARGIN.top}V${HEIGHT - MARGIN.bottom}`);
  };
  frame.onpointermove = ({ clientX }) => point(Math.round(((clientX - frame.getBoundingClientRect().left - MARGIN.left) / width()) * (periods.length - 1)));
  frame.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") point(at + (key === "ArrowLeft" ? -1 : 1));
  };
  frame.onpointerleave = frame.onblur = () => {
    tip.hidden = true;
    cursor.removeAttribute("d");
  };
  new ResizeObserver(draw).observe(frame);
  return [h("div.legend", lines.map((line, colour) => h(`span.c${colour}`, h("i"), line.label))), frame];
}
