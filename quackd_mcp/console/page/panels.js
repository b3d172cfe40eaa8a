// What is shown of one robot. Nothing here knows a body: readings are laid out by their shape and named by their keys.

import { byId, fill, keep, make } from "./dom.js";

const UNITS = { c: "°C", percent: "%", deg: "°", m: "m", s: "s" };
const JOURNAL_ROWS = 40;
const INLINE_MOST = 4;

function label(key) {
  const words = key.split("_");
  const unit = words.length > 1 && Object.hasOwn(UNITS, words.at(-1)) && UNITS[words.pop()];
  return words.join(" ") + (unit ? ` (${unit})` : "");
}

function inWords(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (isColumn(value)) return Object.entries(value).map((pair) => pair.join("\u00a0")).join(", ");
  return typeof value === "object" ? JSON.stringify(value) : value;
}

const fact = (name, ...value) => make("div", make("dt", name), make("dd", ...value));

function bar(used, most, unit) {
  const meter = Object.assign(make("meter"), { max: most, high: most * 0.8, optimum: 0, value: used });
  return make("label", `${used} of ${most} ${unit}`, meter);
}

function budget(title, spent, description) {
  const bars = [bar(spent.steps, spent.max_steps, "steps"), bar(+spent.minutes.toFixed(1), spent.max_minutes, "min")];
  const words = description ? `${spent.name}: ${description}` : spent.name;
  return fact(title, make("p.brief", words), make("div.bars", ...bars));
}

export function showControl({ name, status }) {
  const tags = [
    !name.startsWith(status.robot) && make("span.tag", status.robot),
    status.hardware ? make("span.tag.warn", "hardware") : make("span.tag", "simulator"),
    status.dry_run && make("span.tag", "dry run"),
    status.yes && make("span.tag.warn", "confirms everything"),
  ];
  const facts = [
    fact("Robot", name, ...tags.filter(Boolean)),
    fact("Controller", status.controller ?? "nobody"),
    fact("Verdict", status.verdict ?? "none yet"),
    status.task ? budget("Task", status.task, status.task_description) : fact("Task", "none"),
    status.operator_budget && budget("Your budget", status.operator_budget),
  ];
  fill(byId("control"), facts.filter(Boolean));
}

const isColumn = (value) =>
  value?.constructor === Object && Object.values(value).every((entry) => typeof entry === "number");

function table(columns) {
  const head = make("tr", make("td"), ...columns.map(([key]) => make("th", label(key))));
  const cells = (row) =>
    columns.map(([, values]) => make("td", values[row].toFixed(Math.max(...Object.values(values).map(decimals)))));
  return make("table", head, ...Object.keys(columns[0][1]).map((row) => make("tr", make("th", row), ...cells(row))));
}

const decimals = (number) => Math.min(String(number).split(".")[1]?.length ?? 0, 3);

export function showReadings({ readings, status, fault }) {
  if (fault && !Object.keys(readings ?? {}).length) return fill(byId("readings"), [make("p", "The robot cannot be read.")]);
  if (!readings) {
    const why = status.in_use || !status.hardware ? "Reading the robot." : "The robot stays closed until a client calls.";
    return fill(byId("readings"), [make("p.quiet", why)]);
  }
  // Values with the same keys, such as a joint's position and its heat, share a table.
  const tables = new Map();
  const facts = [];
  for (const [key, value] of Object.entries(readings)) {
    const rows = isColumn(value) && Object.keys(value).length > INLINE_MOST && Object.keys(value).join();
    if (rows) tables.set(rows, [...(tables.get(rows) ?? []), [key, value]]);
    else facts.push(fact(label(key), inWords(value)));
  }
  fill(byId("readings"), [...[...tables.values()].map(table), make("dl.loose", ...facts)]);
}

function entry(row) {
  const answer = row.kind === "answer" && (row.tool === "ask_person" ? ["declined", "answered"] : ["denied", "approved"])[+row.yes];
  const outcome = answer || (row.kind === "motion" ? "began" : (row.gate ?? (row.ok === false ? "failed" : "ok")));
  const tone = { ok: "good", approved: "good", answered: "good", began: "plain" }[outcome] ?? "warn";
  const given = JSON.stringify(row.arguments ?? {}, null, 1).replace(/\n */g, " ");
  const time = new Date(row.t * 1000).toLocaleTimeString([], { hourCycle: "h23" });
  const what = make("div", make("b", row.tool ?? row.action ?? row.kind), make(`span.tag.${tone}`, outcome));
  what.append(make("span.quiet", row.client ?? row.by ?? (row.kind === "operator" ? "the operator" : "")));
  if (given !== "{}") what.append(make("code", given));
  if (row.summary) what.append(make("p", row.summary));
  return make("li", make("time.quiet", time), what);
}

export function showJournal(serverId, rows) {
  const items = rows.slice(-JOURNAL_ROWS).map((row) => ({ id: `${serverId}/${row.n}`, row }));
  keep(byId("journal"), items, ({ row }) => entry(row));
}
