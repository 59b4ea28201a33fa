"""`pitbird review`: a person marks what no check can judge."""

import sys
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from pitbird.cli.shared import RunName, console, out, project, show_run, status_of, stored_run
from pitbird.tasks_lib.config.project import CONFIG, find_root
from pitbird.tasks_lib.model import Json, PitbirdError, digest

if TYPE_CHECKING:
    from pitbird.tasks_lib.config.reading import Config
    from pitbird.tasks_lib.rules.marks import Pair
    from pitbird.tasks_lib.runs.folder import Run

MARKS = {"f": "fine", "e": "dropped error handling", "r": "needless reformatting", "o": "other"}
DIFF_QUESTION = "[f]ine, dropped [e]rror handling, needless [r]eformatting, [o]ther, [q]uit: "
PAIR_QUESTION = "The first reply is [b]etter, [w]orse or the [s]ame; or [q]uit: "
SHOWN_PROMPT_CHARS = 2000


class Question(NamedTuple):
    arm: str
    case_id: str
    repeat: int
    ask: Callable[[], str | None]


def review(run: RunName = None, /, *, again: bool = False) -> int:
    """Mark sampled diffs beside their references, and replies with no check beside the baseline's.

    Give a rollout's name in place of a run to mark its live prose.

    Args:
        again: Go through those that are marked already, too.
    """
    from pitbird.tasks_lib.runs.folder import Review
    from pitbird.warehouse import store

    if run and (find_root() / CONFIG).exists() and run in (config := project()).rollouts:
        return _review_rollout(config, run, again)
    stored = stored_run(run)
    if not (questions := list(_questions(stored))):
        problem = "it has no diff that passed, and no two replies that differ and that no check judges"
        raise PitbirdError(stored.id, problem, "Name a run of mined, folder or unchecked cases, or a shadow run.")
    with stored.locked():
        marks = {(mark.arm, mark.case_id): mark for mark in stored.reviews}
        try:
            for number, (arm, case_id, repeat, ask) in enumerate(questions, 1):
                if (arm, case_id) in marks and not again:
                    continue
                out(f"\n{number} of {len(questions)}: {case_id}", "bold")
                if not (mark := ask()):
                    break
                marks[arm, case_id] = Review(arm, case_id, repeat, mark)
                stored.save_reviews(list(marks.values()))
        finally:
            store.replace_verdicts(stored, store.judge(stored))
    out()
    return show_run(stored, False)


def _review_rollout(config: "Config", name: str, again: bool) -> int:
    from pitbird.flows.rollouts import rollout_status
    from pitbird.tasks_lib.report.terminal import print_rollout
    from pitbird.tasks_lib.rollout.prose import draw_sample, save_marks
    from pitbird.tasks_lib.rollout.stages import Rollout

    rollout = Rollout(config, name)
    marks, pairs = draw_sample(rollout)
    if not marks:
        fix = "Set its `keep_bodies_days`, and let the proxy compare some prose; or review a shadow run."
        raise PitbirdError(f"rollout {name}", "it has kept no prose to review", fix)
    save_marks(rollout, marks)
    due = [
        pairs[key] for key, mark in marks.items() if key in pairs and pairs[key].needs_a_mark and (again or not mark)
    ]
    for number, pair in enumerate(due, 1):
        out(f"\n{number} of {len(due)}: {pair.case.id}", "bold")
        if not (mark := _ask_of_a_pair(pair, digest(rollout.pair, pair.case.id))):
            break
        save_marks(rollout, marks := marks | {pair.case.id: mark})
    out()
    status = rollout_status(rollout, datetime.now(UTC))
    print_rollout(console(), status)
    return status_of([status.verdict.result])


def _questions(run: "Run") -> Iterator[Question]:
    from pitbird.tasks_lib.jobs import job_of
    from pitbird.warehouse import store
    from pitbird.warehouse.queries.run_tables import RunTables

    with store.tables_of([run]) as db:
        job, tables, arms = job_of(run.plan), RunTables(db, run, alone=True), run.plan.candidates
        diffs = [row for arm in arms for row in job.review_sample(tables, arm)]
        pairs = [(arm, pair) for arm in arms for pair in job.review_pairs(run, tables, arm)]
    yield from (Question(row["arm"], row["case_id"], row["repeat"], partial(_ask_of_a_diff, row)) for row in diffs)
    # Within a case the order is random, so that it does not tell the candidates apart.
    seeded = {(digest(pair.case.id), digest(run.id, arm, pair.case.id)): (arm, pair) for arm, pair in pairs}
    for (_, seed), (arm, pair) in sorted(seeded.items()):
        if pair.needs_a_mark:
            yield Question(arm, pair.case.id, 1, partial(_ask_of_a_pair, pair, seed))


def _ask_of_a_diff(row: Json) -> str | None:
    from pitbird.tasks_lib.report.terminal import coloured_diff, side_by_side

    _show_prompt(row["prompt"])
    console().print(
        side_by_side((row["arm"], coloured_diff(row["diff"])), ("reference", coloured_diff(row["reference"] or "")))
    )
    return _ask(DIFF_QUESTION, MARKS)


def _ask_of_a_pair(pair: "Pair", seed: str) -> str | None:
    """Returns the candidate's mark. `seed` decides which reply is shown first."""
    from pitbird.tasks_lib.report.terminal import side_by_side
    from pitbird.tasks_lib.rules.marks import BETTER, SAME, WORSE

    swapped = int(seed, 16) % 2 == 1
    first, second = reversed(pair.texts) if swapped else pair.texts
    _show_prompt(pair.shared_prompt)
    console().print(side_by_side(("First", first or ""), ("Second", second or "")))
    mark = _ask(PAIR_QUESTION, {"b": BETTER, "w": WORSE, "s": SAME})
    return {BETTER: WORSE, WORSE: BETTER}.get(mark or "", mark) if swapped else mark


def _show_prompt(prompt: str) -> None:
    half, cut = SHOWN_PROMPT_CHARS // 2, len(prompt) - SHOWN_PROMPT_CHARS
    out(f"{prompt[:half]}\n[{cut:,} more characters are in `cases.prompt`]\n{prompt[-half:]}" if cut > 0 else prompt)


def _ask(question: str, marks: Mapping[str, str]) -> str | None:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        typed = (sys.stdin.readline() or "q").strip().lower()
        if typed in ("q", "quit"):
            return None
        by_words = (mark for mark in marks.values() if len(typed) > 1 and typed in mark)
        if mark := marks.get(typed) or next(by_words, None):
            return mark
