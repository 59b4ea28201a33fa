"""The tables and notes that reports are made of."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.model.evidence import CriterionResult, FaultResult
from pitbird.tasks_lib.rules.routes import Route, Standing
from pitbird.tasks_lib.system.figures import counted, dollars, duration, percent

Table = list[list[str]]  # a header, then the rows
SHOWN_FIELDS = 40


def gist(detail: str | None) -> str:
    """The line of a test runner's output that says what failed."""
    lines = (detail or "").strip().splitlines() or [""]
    if re.match(r"[\d,]+ tests? that must ", lines[0]):
        return lines[0]
    errors = (line for line in reversed(lines) if re.match(r"FAILED \S+::|\w*(Error|Exception)\b", line))
    return next(errors, " ".join(lines))


def more_rows(count: int, where: str, other_columns: int) -> Table:
    """The last row of a table that was cut short, or none."""
    return [[f"and {count:,} more, in {where}", *[""] * other_columns]] * (count > 0)


def score_table(scores: list[Json]) -> Table:
    """A header, then a row for each arm."""
    streamed = any(score["p50_first_token_seconds"] is not None for score in scores)

    def cells(score: Json) -> list[str]:
        partly = score["cost_usd"] is None and score["known_cost_usd"]
        return [
            score["arm"],
            f"{score['passed']:,} of {score['planned']:,}",
            percent(score["pass_rate"]),
            percent(score["completion_rate"]),
            *[duration(score["p50_first_token_seconds"])] * streamed,
            duration(score["p50_seconds"]),
            duration(score["p95_seconds"]),
            f"≥ {dollars(score['known_cost_usd'])}" if partly else dollars(score["cost_usd"]),
            dollars(score["cost_per_pass"]) if score["passed"] else "–",
        ]

    header = ["Arm", "Passed", "Rate", "Done", *["First token"] * streamed, "p50", "p95", "Cost", "Per pass"]
    return [header, *map(cells, scores)]


def arm_table(scores: list[Json]) -> Table:
    """The scores, numbered as in the plot, and with each arm's model."""
    header, *rows = score_table(scores)
    numbered = enumerate(zip(rows, scores, strict=True), 1)
    return [
        ["Arm", "Model", *header[1:]],
        *([f"{n}. {row[0]}", score["model"], *row[1:]] for n, (row, score) in numbered),
    ]


def quality_and_cost(scores: list[Json]) -> dict[str, Json]:
    def cost_of_a_trial(score: Json) -> float | None:
        if score["passed"]:  # this one also counts what reused trials cost their source
            return None if score["cost_per_pass"] is None else score["cost_per_pass"] * score["pass_rate"]
        return score["cost_usd"] / score["planned"] if score["cost_usd"] and score["planned"] else None

    costs = ((score, cost_of_a_trial(score)) for score in scores)
    return {s["arm"]: {"pass_rate": s["pass_rate"], "cost_per_1000": cost and 1000 * cost} for s, cost in costs}


def latest(models: Mapping[str, Sequence[Json]]) -> dict[str, Json]:
    return {name: results[-1] for name, results in models.items()}


def standing(result: Json) -> str:
    if not result["result"]:
        return "the baseline"
    return f"{result['result']} against {result['baseline']}" if result["baseline"] else f"{result['result']}, alone"


def result_in_words(result: Json) -> str:
    failures = sorted((result["failures"] or {}).items(), key=lambda item: -item[1])
    causes = f" Failures: {', '.join(f'{count:,} {reason}' for reason, count in failures)}." * bool(failures)
    passed = (
        f"It passed {result['passed']:,} of {counted(result['graded'], 'trial')} on {counted(result['cases'], 'case')}"
    )
    return f"{passed}; the cost of 1,000 is {dollars(result['cost_per_1000'])}.{causes}"


def model_table(models: Mapping[str, Sequence[Json]]) -> Table:
    def cells(number: int, name: str, r: Json) -> list[str]:
        figures = (
            f"{percent(r['pass_rate'])} of {r['graded']:,}",
            dollars(r["cost_per_1000"]),
            duration(r["p50_seconds"]),
        )
        return [f"{number}. {name}", *figures, f"{r['started_at']:%Y-%m-%d}", standing(r)]

    rows = (cells(number, *item) for number, item in enumerate(latest(models).items(), 1))
    return [["Model", "Passed", "Cost of 1,000", "p50", "Last tried", "Verdict"], *rows]


def field_table(summary: Json) -> Table:
    """The pass rate of each field on each arm, the lowest first. It is empty if no case has `fields`."""
    arms, rates = [score["arm"] for score in summary["scores"]], {(r["field"], r["arm"]): r for r in summary["fields"]}
    names = list(dict.fromkeys(row["field"] for row in sorted(summary["fields"], key=lambda row: row["pass_rate"])))

    def cell(row: Json | None) -> str:
        return f"{percent(row['pass_rate'])} of {row['planned']:,}" if row else "–"

    rows = [[name, *(cell(rates.get((name, arm))) for arm in arms)] for name in names[:SHOWN_FIELDS]]
    rows += more_rows(len(names) - SHOWN_FIELDS, "`field_scores`", len(arms))
    return [["Field", *arms], *rows] if rows else []


def score_notes(summary: Json) -> list[str]:
    notes = list(summary["notes"])
    for score in summary["scores"]:
        facts = [counted(score["errors"], "error")] if score["errors"] else []
        facts += [f"{score[name]:,} {name}" for name in ("skipped", "unchecked") if score[name]]
        if score["unneeded"]:
            facts.append(f"{counted(score['unneeded'], 'trial')} not needed, and left out of its rates")
        for row in (row for row in summary["reused"] if row["arm"] == score["arm"]):
            saved = f", which saved {dollars(row['saved_usd'])}" if row["saved_usd"] else ""
            facts.append(f"{counted(row['trials'], 'trial')} reused from run {row['run_id']}{saved}")
        if score["retry_rate"]:
            facts.append(f"{percent(score['retry_rate'])} of trials retried")
        if score["unknown_costs"]:
            tokens = score["input_tokens"], score["output_tokens"]
            used = "" if tokens[0] is None else f" ({tokens[0]:,} tokens in, {tokens[1]:,} out)"
            facts.append(f"cost unknown for {counted(score['unknown_costs'], 'trial')}{used}")
        if score["diffs_asked"]:
            valid, asked, repaired = score["diffs_valid"], score["diffs_asked"], score["diffs_repaired"]
            facts.append(f"{valid} of {asked} diffs valid as written, {repaired} after repair")
        if score["strayed"]:
            facts.append(f"edits to files that the reference leaves alone in {counted(score['strayed'], 'trial')}")
        if facts := facts + score["adapted"]:
            notes.append(f"{score['arm']}: {'; '.join(facts)}.")
    return notes


def criteria_table(criteria: Iterable[CriterionResult]) -> Table:
    def cells(c: CriterionResult) -> list[str]:
        rate = f"{c.events / c.requests:.2%}" if c.requests else "–"
        return [c.name, f"{c.events:,} of {c.requests:,}", rate, f"{c.limit * 100:.3g}%", c.state]

    return [["Criterion", "Requests", "Rate", "Limit", "State"], *map(cells, criteria)]


def fault_table(faults: Iterable[FaultResult]) -> Table:
    def cells(f: FaultResult) -> list[str]:
        counts = (f"{count:,}" for count in (f.requests, f.agreed, f.silent, f.incomplete))
        return [f.fault, *counts, f"{f.calls_per_request:.2f}×", duration(f.p99_seconds)]

    return [["Fault", "Requests", "Agreed", "Silent", "Incomplete", "Calls", "p99"], *map(cells, faults)]


def route_evidence(route: Route) -> list[str]:
    def in_words(s: Standing) -> str:
        flips = f", wins {s.wins} and loses {s.losses}" if s.wins or s.losses else ""
        cost = "" if s.cost_per_pass is None else f", {dollars(s.cost_per_pass)} a pass"
        return f"{s.arm}: {s.passed} of {s.planned}{flips}{cost}{'' if s.passing else ' (not passing)'}"

    return [in_words(s) for s in route.evidence if route.cases]


def route_table(routes: Iterable[Route]) -> Table:
    def cells(route: Route) -> list[str]:
        target = route.arm + " + review" * route.review
        return [route.tag, target, str(route.cases), route.why, "; ".join(route_evidence(route))]

    return [["Work", "Route to", "Cases", "Why", "Evidence"], *map(cells, routes)]
