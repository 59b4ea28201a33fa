"""The evidence for a drift, in one file that can be sent to a vendor's support."""

import zipfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import cast

from pitbird.tasks_lib.config.project import slug
from pitbird.tasks_lib.model import Key, Verdict, indented_json
from pitbird.tasks_lib.model.evidence import DriftEvidence
from pitbird.tasks_lib.report.markdown import table, verdict_markdown
from pitbird.tasks_lib.report.sections import verdict_section
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.secrets import masked
from pitbird.warehouse.history import open_history
from pitbird.warehouse.queries.nights import failures_since

RECENT_NIGHTS = 3


def write_bundle(
    out: Path, home: Path, suite: str, by_arm: dict[str, DriftSeries], verdicts: Sequence[Verdict]
) -> None:
    """Write the .zip. Keys were removed when the output was stored. Other secrets are masked here."""
    files = {}
    guide = "Each failing trial has a JSON file, with its prompt and the raw output."
    readme = [f"# Evidence from the {slug(suite)} canary", guide]
    for verdict in verdicts:
        series = by_arm[verdict.arm]
        nights = [["Night", "Passed", "CLI version", "Served model"]]
        for day, night, facts in zip(series.days, series.nights, series.facts, strict=True):
            passed = f"{night.trials.sum() - night.failures.sum():.0f} of {night.trials.sum():.0f}"
            nights.append([str(day), passed, facts.cli_version, facts.served_model or ""])
        readme += [verdict_markdown(verdict_section(verdict)), table(nights)]
        evidence = cast(DriftEvidence, verdict.evidence)
        since = evidence.onset or min(series.days[-RECENT_NIGHTS:], default=date.max)
        moved = [case.case_id for case in evidence.moved or ()]
        with open_history(home) as db:
            failures = failures_since(db, suite, verdict.arm, series.model, since, moved)
        for run_id in {row["run_id"] for row in failures if row["kind"] != "import"}:
            with Run(home, run_id).journal() as journal:
                for row in (row for row in failures if row["run_id"] == run_id):
                    attempt = journal.answer(Key(row["arm"], row["case_id"], row["repeat"]))
                    row["raw_output"] = attempt and attempt.raw
        for at, row in enumerate(failures, 1):
            safe = {name: masked(value) if isinstance(value, str) else value for name, value in row.items()}
            files[f"{slug(verdict.arm)}/{at:03}-{slug(row['case_id'])}.json"] = indented_json(safe)
    out.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("README.md", "\n\n".join(readme) + "\n")
        bundle.writestr("verdicts.json", indented_json(verdicts))
        for name, content in files.items():
            bundle.writestr(name, content)
