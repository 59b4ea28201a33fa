"use strict";
// Text from users and models is only ever given to text nodes.
const byId = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
};

const theme = byId("theme");
theme.checked = matchMedia("(prefers-color-scheme: dark)").matches;
theme.onchange = () => (document.documentElement.style.colorScheme = theme.checked ? "dark" : "light");

const data = JSON.parse(byId("data").textContent);
const PAGE = 50;
const LOOKS = {
  pass: ["✔", "good"], soft_fail: ["✗", "bad"], hard_fail: ["⊘", "bad"],
  error: ["!", "unsure"], skipped: ["–", ""], unchecked: ["·", ""], not_needed: ["○", ""],
};
const failed = (trial) => trial.outcome.endsWith("_fail");
const graded = (trial) => failed(trial) || trial.outcome === "pass";
const ofArm = (item, arm) => item.trials.filter((trial) => trial.arm === arm);
const rate = (trials) => trials.filter((trial) => trial.outcome === "pass").length / trials.filter(graded).length;

function mark(trial) {
  const [sign, tone] = LOOKS[trial.outcome];
  const title = [trial.outcome.replace("_", " "), trial.reason].filter(Boolean).join(": ");
  return make("span", { className: `outcome ${tone}`, title, role: "img", ariaLabel: title }, sign);
}

function block(text, className = "") {
  const isDiff = text.startsWith("diff --git");
  const lines = text.split(/(?<=\n)/).filter((line) => !/^(diff --git|index |--- )/.test(line));
  const tone = (line) => (line.startsWith("+++") ? "" : { "+": "good", "-": "bad" }[line[0]]);
  const parts = isDiff ? lines.map((line) => (tone(line) ? make("span", { className: tone(line) }, line) : line)) : [text];
  return make("pre", { className, tabIndex: 0 }, ...parts);
}

function side(item, arm) {
  const column = make("div");
  const shown = new Set();
  for (const trial of ofArm(item, arm).sort((a, b) => failed(b) - failed(a))) {
    const label = ` ${arm}${data.repeats > 1 ? `, try ${trial.repeat}` : ""}${trial.reason ? `: ${trial.reason}` : ""}`;
    const again = shown.has(trial.reply);
    shown.add(trial.reply);
    column.append(make("h4", {}, mark(trial), label, again && trial.reply ? " (the same reply)" : ""));
    if (!again && trial.detail) column.append(block(trial.detail, "why"));
    if (!again && trial.reply !== null) column.append(block(trial.reply));
  }
  return column;
}

function evidence(item) {
  const sides = data.arms.map((arm) => side(item, arm));
  if (item.reference) sides.push(make("div", {}, make("h4", {}, "Reference"), block(item.reference)));
  const prompt = item.prompt ? make("div", {}, make("h4", {}, "Prompt"), block(item.prompt)) : null;
  return make("div", {}, prompt, make("div", { className: "sides" }, ...sides));
}

function classify(item) {
  const gap = (arm) => rate(ofArm(item, arm)) - rate(ofArm(item, data.baseline));
  item.lost = data.arms.filter((arm) => gap(arm) < 0);
  item.won = data.arms.filter((arm) => gap(arm) > 0);
  item.flipped = item.lost.length + item.won.length > 0;
  item.failed = item.trials.some(failed);
  item.ungraded = item.trials.some((trial) => ["error", "skipped"].includes(trial.outcome));
  item.unsteady = data.arms.some((arm) => rate(ofArm(item, arm)) % 1 > 0);
  item.weight = 4 * (item.lost.length > 0) + 2 * item.trials.some((t) => t.outcome === "hard_fail") + item.failed;
}

function listFailures() {
  const items = data.cases.filter((item) => item.failed);
  const listed = items.length > 10 ? " The ten that matter most are here, and the rest in the grid below." : "";
  const flipped = data.baseline ? `, and ${items.filter((item) => item.flipped).length} flipped against ${data.baseline}` : "";
  byId("failure-count").textContent = items.length ? `${items.length} cases have a failure${flipped}.${listed}` : "No trial failed.";
  items.slice(0, 10).forEach((item, at) => {
    const flips = [...item.lost.map((arm) => `lost by ${arm}`), ...item.won.map((arm) => `won by ${arm}`)];
    const reasons = [...new Set(item.trials.filter(failed).map((trial) => trial.reason))];
    const summary = make("summary", {}, make("b", {}, item.case_id), [...flips, ...reasons].join(" · "));
    byId("failures").append(make("details", { open: at === 0 }, summary, evidence(item)));
  });
}

function gridRow(item) {
  const button = make("button", { type: "button", ariaExpanded: "false" }, item.case_id);
  const cells = data.arms.map((arm) => make("td", {}, ...ofArm(item, arm).map(mark)));
  const about = make("td", { className: "muted" }, (item.prompt ?? "").slice(0, 70));
  const row = make("tr", {}, make("td", {}, button), ...cells, about);
  button.onclick = () => {
    const open = button.ariaExpanded === "false";
    button.ariaExpanded = String(open);
    if (open) row.after(make("tr", {}, make("td", { colSpan: cells.length + 2 }, evidence(item))));
    else row.nextSibling.remove();
  };
  return row;
}

function startGrid() {
  const [head, body] = byId("grid").children;
  head.append(make("tr", {}, ...["Case", ...data.arms, "Prompt"].map((title) => make("th", { scope: "col" }, title))));
  const offer = (id, values) => byId(id).append(...[...new Set(values)].filter(Boolean).sort().map((value) => new Option(value)));
  offer("tag", data.cases.flatMap((item) => item.tags));
  offer("reason", data.cases.flatMap((item) => item.trials.map((trial) => trial.reason)));
  let matching = [];
  let shown = 0;
  const more = () => {
    body.append(...matching.slice(shown, (shown += PAGE)).map(gridRow));
    byId("more").hidden = shown >= matching.length;
  };
  const filter = () => {
    const [search, show, tag, reason] = ["search", "show", "tag", "reason"].map((id) => byId(id).value);
    const text = (item) => (item.text ??= [item.case_id, item.prompt, ...item.trials.map((t) => t.reply)].join("\n").toLowerCase());
    matching = data.cases.filter(
      (item) => (!show || item[show]) && (!tag || item.tags.includes(tag)) &&
        (!reason || item.trials.some((trial) => trial.reason === reason)) && (!search || text(item).includes(search.toLowerCase())),
    );
    const left = data.total > data.cases.length ? ` The other ${data.total - data.cases.length} are in DuckDB.` : "";
    byId("count").textContent = `${matching.length} of ${data.cases.length} cases.${left}`;
    body.replaceChildren();
    shown = 0;
    more();
  };
  document.querySelector(".filters").oninput = filter;
  byId("more").onclick = more;
  filter();
}

if (data) {
  data.cases.forEach(classify);
  data.cases.sort((a, b) => b.weight - a.weight);
  listFailures();
  startGrid();
}
