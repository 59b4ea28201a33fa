// A run's cases. The address holds the filters and the open cases, and the page is drawn from it.
const PAGE = 50;
const LOOKS = {
  pass: ["✔", "good"], soft_fail: ["✗", "bad"], hard_fail: ["⊘", "bad"],
  error: ["!", "unsure"], skipped: ["–", ""], unchecked: ["·", ""], not_needed: ["○", ""],
};
const TEXTS = ["detail", "answer", "calls", "diff", "reasoning"];
const form = byId("filters");
const failed = (trial) => trial.outcome.endsWith("_fail");
const ofArm = (item, arm) => item.trials.filter((trial) => trial.arm === arm);
const replyOf = (trial) => [trial.answer, trial.calls].filter(Boolean).join("\n");
const address = () => new URLSearchParams(location.hash.slice(1));

function mark(trial) {
  const [sign, tone] = LOOKS[trial.outcome];
  const title = [trial.outcome.replace("_", " "), trial.reason].filter(Boolean).join(": ");
  return make("span", { className: `outcome ${tone}`, title, role: "img", ariaLabel: title }, sign);
}

const folded = (title, content) => make("details", { className: "inner" }, make("summary", {}, title), content);

function tryOf(trial, other) {
  const label = `${trial.arm}${data.has_tries ? `, try ${trial.repeat}` : ""}${trial.reason ? `: ${trial.reason}` : ""}`;
  const parts = [make("h3", {}, mark(trial), label, trial.same_as ? ` (the same as try ${trial.same_as})` : "")];
  if (trial.assertion) parts.push(textBlock(trial.assertion, "assertion"));
  if (trial.detail) parts.push(textBlock(trial.detail, "detail"));
  if (trial.diff) parts.push(diffBlock(trial.diff, trial.kinds, "diff"));
  if (trial.diff && trial.answer) parts.push(folded("The reply as written", textBlock(trial.answer, "reply")));
  else if (replyOf(trial)) parts.push(textBlock(replyOf(trial), "reply", other && replyOf(other)));
  else if (trial.answer === "" && !trial.diff) parts.push(make("p", { className: "muted" }, "The reply is empty."));
  if (trial.reasoning) parts.push(folded("Reasoning", textBlock(trial.reasoning, "reasoning")));
  return make("div", { className: "try" }, ...parts);
}

function evidence(item) {
  const first = item.trials.filter((trial) => !trial.same_as).sort((a, b) => failed(b) - failed(a));
  const other = (arm) => first.find((trial) => (arm === data.arms[0]) !== (trial.arm === data.arms[0]));
  const sides = data.arms.map((arm) => make("div", {}, ...ofArm(item, arm).map((trial) => tryOf(trial, other(arm)))));
  if (item.reference) {
    const block = item.kinds ? diffBlock(item.reference, item.kinds, "reference") : textBlock(item.reference, "reference");
    sides.push(make("div", {}, make("h3", {}, "What it is checked against"), block));
  }
  const link = make("a", { href: `#${new URLSearchParams({ case: item.case_id })}` }, `Link to this ${data.noun}`);
  const tags = item.tags.length ? ` Tags: ${item.tags.join(", ")}.` : "";
  const prompt = item.prompt ? [make("h3", {}, "Prompt"), textBlock(item.prompt, "prompt")] : [];
  return make("div", {}, ...prompt, make("div", { className: "sides" }, ...sides), make("p", { className: "muted" }, link, ".", tags));
}

function expand(row, item) {
  if (row.children.length === 1) row.append(evidence(item));
  row.open = true;
  requestAnimationFrame(() => showFirstMarks(row));
}

function caseRow(item, isOpen) {
  const marks = data.arms.map((arm) => make("span", { className: "arm" }, `${arm} `, ...ofArm(item, arm).map(mark)));
  const about = make("span", { className: "about" }, item.about);
  const summary = make("summary", {}, make("b", {}, item.case_id), about, make("span", { className: "marks" }, ...marks));
  const row = make("details", { className: "case" }, summary);
  summary.onclick = (event) => {
    event.preventDefault();
    const view = address();
    if (row.open) row.open = false, view.delete("case", item.case_id);
    else expand(row, item), view.append("case", item.case_id);
    history.pushState(null, "", `#${view}`);
  };
  if (isOpen) expand(row, item);
  return row;
}

function matches(item, { search, arm, show, tag, reason, field }) {
  const arms = arm ? [arm] : data.judged;
  const trials = item.trials.filter((trial) => arms.includes(trial.arm));
  const isShown = {
    all: () => true,
    failed: () => trials.some(failed),
    lost: () => arms.some((name) => item.lost.includes(name)),
    won: () => arms.some((name) => item.won.includes(name)),
    unsteady: () => arms.some((name) => ofArm(item, name).some(failed) && ofArm(item, name).some((t) => t.outcome === "pass")),
    ungraded: () => trials.some((trial) => ["error", "skipped"].includes(trial.outcome)),
  }[show];
  const texts = () => [item.case_id, item.prompt, ...(arm ? trials : item.trials).flatMap((t) => TEXTS.map((name) => t[name]))];
  return isShown() && (!tag || item.tags.includes(tag)) && (!reason || trials.some((trial) => trial.reason === reason)) &&
    (!field || trials.some((trial) => trial.wrong_fields?.includes(field))) &&
    (!search || texts().some((text) => text?.toLowerCase().includes(search.toLowerCase())));
}

function draw() {
  const view = address();
  for (const control of form.elements) {
    if (control.value !== (view.get(control.name) ?? "")) control.value = view.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  const chosen = Object.fromEntries(new FormData(form));
  const matching = data.cases.filter((item) => matches(item, chosen));
  const open = view.getAll("case");
  const linked = data.cases.filter((item) => open.includes(item.case_id) && !matching.slice(0, PAGE).includes(item));
  const waiting = [...linked, ...matching.filter((item) => !linked.includes(item))];
  const more = () => {
    byId("list").append(...waiting.splice(0, PAGE + linked.length).map((item) => caseRow(item, open.includes(item.case_id))));
    byId("more").hidden = !waiting.length;
  };
  const count = (number) => number.toLocaleString("en");
  const left = data.total - data.cases.length;
  const unknown = open.filter((id) => !data.cases.some((item) => item.case_id === id));
  byId("count").textContent = `${count(matching.length)} of ${count(data.cases.length)} ${data.noun}s, the worst first.` +
    (left ? ` This page has no room for the other ${count(left)}, which are in the table \`trials\`.` : "") +
    (unknown.length ? ` It does not have ${unknown.join(", ")}.` : "");
  byId("list").replaceChildren();
  byId("more").onclick = more;
  more();
}

function follow() {
  draw();
  if (location.hash.length > 1) (document.querySelector(".case[open]") ?? byId("cases")).scrollIntoView();
}

function offer(name, values) {
  const distinct = [...new Set(values)].filter(Boolean);
  form.elements[name].append(...distinct.map((value) => new Option(value, value)));
  form.elements[name].parentNode.hidden = distinct.length < (name === "arm" ? 2 : 1);
}

const weight = (item) => {
  const trials = item.trials.filter((trial) => data.judged.includes(trial.arm));
  const has = (...outcomes) => trials.some((trial) => outcomes.includes(trial.outcome));
  return 8 * (item.lost.length > 0) + 4 * has("hard_fail") + 2 * has("soft_fail") + has("error", "skipped");
};
data.cases.forEach((item) => (item.weight = weight(item)));
data.cases.sort((a, b) => b.weight - a.weight);
const allTrials = data.cases.flatMap((item) => item.trials);
offer("arm", data.arms);
offer("tag", data.cases.flatMap((item) => item.tags).sort());
offer("reason", allTrials.map((trial) => trial.reason).sort());
offer("field", allTrials.flatMap((trial) => trial.wrong_fields ?? []).sort());
form.onsubmit = (event) => event.preventDefault();
form.oninput = (event) => {
  const view = new URLSearchParams([...new FormData(form)].filter(([name, value]) => value && `${name} ${value}` !== "show all"));
  const isStillTyping = event.target.name === "search" && address().has("search");
  history[isStillTyping ? "replaceState" : "pushState"](null, "", `#${view}`);
  draw();
};
window.onhashchange = follow;
follow();
