"""Commands about a suite's history."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from pitbird.cli.shared import AsJson, console, out, print_json, project, status_of
from pitbird.tasks_lib.errors import PitbirdError, suggest

if TYPE_CHECKING:
    from pitbird.tasks_lib.config import Config
    from pitbird.tasks_lib.rules.series import Watch


def drift(
    suite: str,
    /,
    *,
    arm: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    reset: bool = False,
    bundle: Path | None = None,
    json: AsJson = False,
) -> int:
    """Say whether a suite's arms have got worse, since when, and why.

    Args:
        suite: The suite's name.
        arm: Only this arm. By default, the suite's configured arms, else all that it has run.
        reset: Accept today's behaviour: forget the baseline, and warm up again.
        bundle: Write a .zip of evidence for a vendor's support.
    """
    import msgspec

    from pitbird.tasks_lib.report.terminal import print_verdict
    from pitbird.warehouse import series

    config = project()
    watched, arms = _watched(config, suite)
    if not watched:
        raise PitbirdError(
            suite, "this suite has no history", f"Run it, or import results. {suggest(suite, config.suites)}"
        )
    if unknown := next((name for name in arm if name not in watched), None):
        raise PitbirdError("--arm", f"{suite} has no history for {unknown!r}", suggest(unknown, watched))
    if reset:
        series.reset(config.home, suite, arm or arms)
        watched, _ = _watched(config, suite)
    verdicts = series.drift_verdicts(watched, arm or arms)
    if bundle:
        from pitbird.warehouse.bundle import write_bundle

        write_bundle(bundle, config.home, suite, watched, verdicts)
    if json:
        print_json({"suite": suite, "verdicts": verdicts})
    else:
        for verdict in verdicts:
            print_verdict(console(), msgspec.to_builtins(verdict))
        out(
            f"Wrote {bundle}. It holds your prompts, so read it before you send it."
            if bundle
            else f"`pitbird report {suite}` draws the history.",
            "dim",
        )
    return status_of(verdict.result for verdict in verdicts)


def import_(results: Path, /, *, suite: str, arm: str | None = None, json: AsJson = False) -> None:
    """Take the results.csv of a hand-made canary script into the history.

    Args:
        results: Rows of date, model, CLI version, case, trial, 0 or 1, cost.
        suite: The suite whose history they join.
        arm: The arm they belong to. By default, one named after the model.
    """
    from pitbird.warehouse import checker
    from pitbird.warehouse.imports import import_results

    config = project()
    checker.start()
    done = import_results(results, suite, arm, config)
    if json:
        print_json(done)
        return
    out(
        f"Imported {done['trials']:,} trials from {done['nights']:,} nights into {suite}; "
        f"{done['already_there']:,} were there already."
    )
    for name, model in done["arms"]:
        out(f"Runs of an arm named {name} with the model {model} continue this series.", "dim")


def suite_page(suite: str) -> dict[str, Any] | None:
    from pitbird.warehouse.history import open_history, rows
    from pitbird.warehouse.pages import drift_page

    config = project()
    with open_history(config.home) as db:
        if not rows(db, "FROM runs WHERE suite = $suite AND rule = 'drift' LIMIT 1", suite=suite):
            return None
    return drift_page(suite, *_watched(config, suite))


def _watched(config: "Config", suite: str) -> tuple[dict[str, "Watch"], list[str]]:
    """Every arm's series, and the arms to report on: one that was taken out of the config no longer counts."""
    from pitbird.tasks_lib.settings import SuiteSettings
    from pitbird.warehouse import series

    settings = config.suites.get(suite, SuiteSettings(""))
    watched = series.watches(config.home, suite, series.stored_tallies(config.home, suite), settings.drift)
    return watched, [arm for arm in settings.arms if arm in watched] or list(watched)
