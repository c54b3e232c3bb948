// Numbers and times, for people.

const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 });
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => (value == null ? "–" : whole.format(value));
export const compact = (value) => (value == null ? "–" : short.format(value));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (value) => (value == null ? "–" : `${value > 0 ? "+" : ""}${value.toFixed(1)}%`);
export const rate = (value) => `${value < 10 ? +value.toFixed(1) : compact(value)}/s`;

export function seconds(value) {
  if (value == null) return "–";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => value >= size * 1.5) ?? [1, "s"];
  return `${+(value / size).toFixed(value < 10 ? 1 : 0)} ${unit}`;
}

// With no backlog to go by, a stuck entry's lag is not known.
export const lag = (status) => seconds(status.lag_seconds ?? (status.state === "stuck" ? null : 0));

export function bytes(value) {
  if (value == null) return "–";
  const power = Math.min(Math.floor(Math.log2(value || 1) / 10), 4);
  return `${+(value / 1024 ** power).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function ago(moment) {
  if (!moment) return "never";
  const past = (Date.now() - Date.parse(moment)) / 1000;
  return Math.abs(past) < 2 ? "just now" : past > 0 ? `${seconds(Math.round(past))} ago` : `in ${seconds(Math.round(-past))}`;
}

export const moment = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function period(text, grain) {
  const parts = { year: { year: "numeric" }, quarter: { month: "short", year: "numeric" } };
  const chosen = parts[grain === "month" ? "quarter" : grain] ?? { dateStyle: "medium" };
  return new Date(text).toLocaleDateString(undefined, { timeZone: "UTC", ...chosen });
}
