"""The evidence for a drift, in one file that can be sent to a vendor's support."""

import zipfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import msgspec

from pitbird.tasks_lib.files import slug
from pitbird.tasks_lib.records import Key, Verdict
from pitbird.tasks_lib.report.markdown import table, verdict_markdown
from pitbird.tasks_lib.rules.series import Watch
from pitbird.tasks_lib.secrets import masked
from pitbird.warehouse.history import open_history, rows
from pitbird.warehouse.runs import Run

RECENT_NIGHTS, MOST_TRIALS = 3, 200
FAILURES = f"""
    SELECT run_id, night, arm, model, served_model, cli_version, case_id, repeat, outcome, reason, detail, prompt, diff,
        input_tokens, output_tokens, turns, kind
    FROM trials t JOIN cases USING (run_id, case_id) JOIN runs r USING (run_id)
    WHERE t.suite = $suite AND arm = $arm AND model = $model AND night >= $since::DATE
        AND outcome LIKE '%_fail' AND kind <> 'regrade'
    ORDER BY case_id IN (SELECT unnest($moved)) DESC, night DESC, case_id, repeat LIMIT {MOST_TRIALS}
"""


def write_bundle(out: Path, home: Path, suite: str, watched: dict[str, Watch], verdicts: Sequence[Verdict]) -> None:
    """Keys were removed when the output was stored. Anything else that looks like a secret is masked here."""
    files, readme = (
        {},
        [
            f"# Evidence from the {slug(suite)} canary",
            "Each failing trial has a JSON file, with its prompt and the raw output.",
        ],
    )
    for verdict in verdicts:
        series = watched[verdict.arm].series
        nights = [
            [
                str(day),
                f"{night.trials.sum() - night.failures.sum():.0f} of {night.trials.sum():.0f}",
                facts["cli_version"],
                facts["served_model"] or "",
            ]
            for day, night, facts in zip(series.days, series.nights, series.facts, strict=True)
        ]
        readme += [
            verdict_markdown(msgspec.to_builtins(verdict)),
            table([["Night", "Passed", "CLI version", "Served model"], *nights]),
        ]
        since = verdict.evidence.get("onset") or min(series.days[-RECENT_NIGHTS:], default=date.max)
        moved = [case["case_id"] for case in verdict.evidence.get("moved", ())]
        with open_history(home) as db:
            failures = rows(db, FAILURES, suite=suite, arm=verdict.arm, model=series.model, since=since, moved=moved)
        for run_id in {row["run_id"] for row in failures if row["kind"] != "import"}:
            with Run(home, run_id).journal() as journal:
                for row in (row for row in failures if row["run_id"] == run_id):
                    attempt = journal.answer(Key(row["arm"], row["case_id"], row["repeat"]))
                    row["raw_output"] = attempt and attempt.raw
        for at, row in enumerate(failures, 1):
            safe = {name: masked(value) if isinstance(value, str) else value for name, value in row.items()}
            files[f"{slug(verdict.arm)}/{at:03}-{slug(row['case_id'])}.json"] = msgspec.json.format(
                msgspec.json.encode(safe)
            )
    out.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("README.md", "\n\n".join(readme) + "\n")
        bundle.writestr("verdicts.json", msgspec.json.format(msgspec.json.encode(verdicts)))
        for name, content in files.items():
            bundle.writestr(name, content)
