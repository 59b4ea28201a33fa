"""The cases of a run's HTML report, with all of their text that the page has room for."""

from collections import defaultdict
from collections.abc import Sequence

from pitbird.tasks_lib.model import Json, Plan, Reason
from pitbird.tasks_lib.report.excerpts import assertion_in, last_question, line_kinds
from pitbird.tasks_lib.system.text import brief
from pitbird.warehouse.history import Connection, rows
from pitbird.warehouse.queries.summary import FLIPS

MOST_TRIALS = 50_000
ROOM_CHARS, SHORTEST_CUT = 40_000_000, 300
ABOUT_CHARS, ABOUT_WITHIN = 120, 20_000
TRIAL_TEXTS = ("detail", "answer", "calls", "diff", "reasoning")

LISTED = """CREATE OR REPLACE TEMP TABLE pitbird_listed AS
    SELECT case_id, bool_or(needed AND outcome NOT IN ('pass', 'unchecked')) AS troubled
    FROM pitbird_trials WHERE run_id = $run GROUP BY case_id ORDER BY troubled DESC, case_id LIMIT {cases}"""
TRIALS = """(
    SELECT *, list_aggregate([c.name || '(' || c.arguments || ')' FOR c IN tool_calls], 'string_agg', chr(10)) AS calls
    FROM pitbird_trials JOIN pitbird_listed USING (case_id) WHERE run_id = $run)"""
CASES = "(FROM cases JOIN pitbird_listed USING (case_id) WHERE run_id = $run)"
LENGTHS = f"""SELECT troubled, list(size) AS sizes FROM (
        SELECT troubled, unnest([{", ".join(f"len({text})" for text in TRIAL_TEXTS)}]) AS size FROM {TRIALS}
        UNION ALL SELECT troubled, unnest([len(prompt), len(reference)]) FROM {CASES}
    ) WHERE size > 0 GROUP BY troubled"""


def case_list(db: Connection, plan: Plan, baseline: str | None) -> tuple[int, list[Json]]:
    """The number of cases, and as many of them as the page can hold, with their trials."""
    total = rows(db, "SELECT count(*) AS n FROM cases WHERE run_id = $run", run=plan.run_id)[0]["n"]
    rows(db, LISTED.format(cases=max(total * MOST_TRIALS // plan.trial_count, 1)), run=plan.run_id)
    sizes = defaultdict(list, (tuple(row.values()) for row in rows(db, LENGTHS, run=plan.run_id)))
    widest = _widest(sizes[True], ROOM_CHARS)
    room_left = ROOM_CHARS - sum(min(size, widest) for size in sizes[True])
    width = f"if(troubled, {widest}, {_widest(sizes[False], room_left)})"

    def cut(text: str, table: str) -> str:
        rest = f"format('\n… and {{:,}} more characters, in the table `{table}`', len({text}) - {width})"
        return f"CASE WHEN len({text}) > {width} THEN left({text}, {width}) || {rest} ELSE {text} END AS {text}"

    ends = f"if(len(prompt) > {ABOUT_WITHIN}, left(prompt, 1) || right(prompt, {ABOUT_WITHIN}), prompt) AS ending"
    query = f"SELECT case_id, tags, {cut('prompt', 'cases')}, {cut('reference', 'cases')}, {ends} FROM {CASES}"
    cases = {row["case_id"]: _case(row) for row in rows(db, query, run=plan.run_id)}
    query = f"""SELECT case_id, arm, repeat, if(needed, outcome, 'not_needed') AS outcome,
            if(needed, reason, NULL) AS reason, {", ".join(cut(text, "trials") for text in TRIAL_TEXTS)},
            [entry.key FOR entry IN map_entries(fields) IF NOT entry.value AND outcome LIKE '%_fail'] AS wrong_fields,
            md5(to_json([outcome, reason, {", ".join(TRIAL_TEXTS)}])) AS whole
        FROM {TRIALS}"""
    first_tries: dict[tuple[str, ...], int] = {}
    for row in sorted(rows(db, query, run=plan.run_id), key=lambda row: row["repeat"]):
        case_id = row.pop("case_id")
        first = first_tries.setdefault((case_id, row["arm"], row.pop("whole")), row["repeat"])
        cases[case_id]["trials"].append(_trial(row, first))
    for flip in rows(
        db, f"FROM ({FLIPS}) SEMI JOIN pitbird_listed USING (case_id)", run=plan.run_id, baseline=baseline
    ):
        cases[flip["case_id"]]["lost" if flip["rate"] < flip["baseline_rate"] else "won"].append(flip["arm"])
    return total, [cases[case_id] for case_id in sorted(cases)]


def _widest(sizes: Sequence[int], room: int) -> int:
    """The length to cut the longest texts to, so that all fit."""
    for at, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - at) > room:
            return max(room // (len(sizes) - at), SHORTEST_CUT)
        room -= size
    return max(sizes, default=0)


def _case(row: Json) -> Json:
    ending, prompt, reference = row.pop("ending") or "", row["prompt"] or "", row["reference"] or ""
    about = question if (question := last_question(ending)) != ending else prompt
    kinds = line_kinds(reference) if reference.startswith("diff --git") else None
    return row | {
        "about": brief(about[: 4 * ABOUT_CHARS], ABOUT_CHARS),
        "kinds": kinds,
        "trials": [],
        "lost": [],
        "won": [],
    }


def _trial(row: Json, first_alike: int) -> Json:
    """A try that is like an earlier one in all of its text names that one instead."""
    if first_alike != row["repeat"]:
        row |= dict.fromkeys(TRIAL_TEXTS) | {"same_as": first_alike}
    if row["diff"]:
        row["kinds"] = line_kinds(row["diff"])
    if row["detail"] and row["reason"] in (Reason.TESTS_FAILED, Reason.CHECK_FAILED) and "\n" in row["detail"]:
        row["assertion"] = assertion_in(row["detail"])
    return {name: value for name, value in row.items() if value is not None and value != []}
