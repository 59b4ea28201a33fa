"""Commands about a suite's history."""

from pathlib import Path

from pitbird.cli.shared import AsJson, Several, console, out, print_json, project, status_of
from pitbird.tasks_lib.model import PitbirdError, suggest


def drift(
    suite: str,
    /,
    *,
    arm: Several = (),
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
    from pitbird.commands.drift import suite_series
    from pitbird.tasks_lib.report.sections import verdict_section
    from pitbird.tasks_lib.report.terminal import print_verdict
    from pitbird.tasks_lib.rules.drift import drift_verdicts
    from pitbird.tasks_lib.runs.resets import reset_series

    config = project()
    series, arms = suite_series(config, suite)
    if not series:
        fix = f"Run it, or import results. {suggest(suite, config.suites)}"
        raise PitbirdError(suite, "this suite has no history", fix)
    if unknown := next((name for name in arm if name not in series), None):
        raise PitbirdError("--arm", f"{suite} has no history for {unknown!r}", suggest(unknown, series))
    if reset:
        reset_series(config.home, suite, arm or arms)
        series, _ = suite_series(config, suite)
    verdicts = drift_verdicts(series, arm or arms)
    if bundle:
        from pitbird.commands.bundle import write_bundle

        write_bundle(bundle, config.home, suite, series, verdicts)
    if json:
        print_json({"suite": suite, "verdicts": verdicts})
    else:
        for verdict in verdicts:
            print_verdict(console(), verdict_section(verdict))
        wrote = f"Wrote {bundle}. It holds your prompts, so read it before you send it."
        out(wrote if bundle else f"`pitbird report {suite}` draws the history.", "dim")
    return status_of(verdict.result for verdict in verdicts)


def import_(results: Path, /, *, suite: str, arm: str | None = None, json: AsJson = False) -> None:
    """Take the results.csv of a hand-made canary script into the history.

    Args:
        results: Rows of date, model, CLI version, case, trial, 0 or 1, cost.
        suite: The suite whose history they join.
        arm: The arm they belong to. By default, one named after the model.
    """
    from pitbird.commands.import_results import import_results
    from pitbird.warehouse import checker

    config = project()
    checker.start()
    done = import_results(results, suite, arm, config)
    if json:
        print_json(done)
        return
    trials, nights, known = done["trials"], done["nights"], done["already_there"]
    out(f"Imported {trials:,} trials from {nights:,} nights into {suite}; {known:,} were there already.")
    for name, model in done["arms"]:
        out(f"Runs of an arm named {name} with the model {model} continue this series.", "dim")
