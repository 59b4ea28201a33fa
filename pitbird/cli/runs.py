"""Commands that make a run."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from pitbird.cli.shared import AsJson, RunName, Several, console, out, print_json, project, show_run
from pitbird.tasks_lib.config.project import HOME, find_root
from pitbird.tasks_lib.model import PitbirdError, Request
from pitbird.tasks_lib.system.figures import dollars


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """What `run` and `shadow` share.

    Args:
        arms: An arm of pitbird.toml. Repeat it for more.
        models: A model's id, as an arm. Repeat it for more.
        base_url: The endpoint of each --model; else MODEL_BASE_URL.
        key_env: The variable with the key for --base-url. Else MODEL_API_KEY, if it is not another host's.
        baseline: The arm to compare with. By default, the first.
        prices: IN/OUT in dollars per million tokens: one for each --model, or one for all.
        budget: The most to spend over the priced arms, in dollars. By default 10.
        budget_tokens: The most tokens for each unpriced arm. By default 2 million.
        repeats: Tries for each case. By default 1, or 3 for folders unless API arms at temperature 0 are compared.
        concurrency: Calls at a time for each arm. By default 8.
        max_tokens: The output limit of each call, in place of the cases' own.
    """

    arms: Annotated[Several, Parameter(name="--arm")] = ()
    models: Annotated[Several, Parameter(name="--model")] = ()
    base_url: str | None = None
    key_env: str | None = None
    baseline: str | None = None
    prices: Annotated[Several, Parameter(name="--price")] = ()
    budget: float | None = None
    budget_tokens: int | None = None
    repeats: int | None = None
    concurrency: int | None = None
    max_tokens: int | None = None


CaseOptions = Annotated[
    Several,
    Parameter(
        json_list=False,
        help="FIELD=TEMPLATE or FIELD=@FILE: a field of every case, from its row's columns. Repeat it for more.",
    ),
]
DryRun = Annotated[bool, Parameter(help="Show the trials and what they would cost, and call nothing.")]


def run(
    suite: str,
    /,
    *,
    options: Options | None = None,
    case: CaseOptions = (),
    stop_early: bool = False,
    fresh: bool = False,
    against: str | None = None,
    test: str | None = None,
    dry_run: DryRun = False,
    json: AsJson = False,
) -> int:
    """Try a suite on each arm, and give a verdict.

    Args:
        suite: A suite of pitbird.toml, a case file, a folder of cases, or a git repository to mine.
        stop_early: Stop a candidate as soon as its verdict is clear.
        fresh: Buy every trial of the baseline, and reuse none that is stored.
        against: Take the baseline from this stored run, and never call it. --baseline picks another of its arms.
        test: For a repository, its test command; {tests} stands for a commit's test files.
    """
    more = {"stop_early": stop_early, "fresh": fresh, "against": against, "test": test, "case": case}
    return _start(suite, options, dry_run, json, **more)


def shadow(
    traffic: str,
    /,
    *,
    options: Options | None = None,
    client: str = "guarded",
    primary_once: bool = False,
    dry_run: DryRun = False,
    json: AsJson = False,
) -> int:
    """Replay recorded requests to a candidate under faults, and gate it.

    With two arms, the first is the primary. With one, the recorded replies are.

    Args:
        traffic: A file of recorded requests, or a folder of them.
        client: The client under test: guarded, blind or MODULE:FUNCTION.
        primary_once: Do not call the primary a second time to learn how often it agrees with itself.
    """
    return _start(traffic, options, dry_run, json, client=client, primary_once=primary_once)


def resume(
    run: RunName = None,
    /,
    *,
    budget: float | None = None,
    budget_tokens: int | None = None,
    extend: bool = False,
    json: AsJson = False,
) -> int:
    """Go on after a crash, a spent budget or a spent quota.

    Args:
        budget: A new total for the run in dollars, counting what it has spent.
        budget_tokens: A new total of tokens for each arm that has one.
        extend: Also try the cases that the suite has gained.
    """
    from pitbird.flows import launch
    from pitbird.tasks_lib.runs.lookup import find_run

    config = project()
    return show_run(launch.resume(find_run(config.home, run), config, budget, budget_tokens, extend), json)


def regrade(run: RunName = None, /, *, case: CaseOptions = (), json: AsJson = False) -> int:
    """Apply today's checks to a run's stored replies, with no calls."""
    from pitbird.flows import launch
    from pitbird.tasks_lib.runs.lookup import find_run

    config = project()
    return show_run(launch.regrade(find_run(config.home, run), config, case), json)


def forget(run: str, /, *, json: AsJson = False) -> None:
    """Remove a run for good: its folder, its rows and its retest.

    Args:
        run: A run's id or a part of it, or a suite for its latest run.
    """
    from pitbird.commands.forget import forget as forget_run
    from pitbird.tasks_lib.runs.lookup import find_run

    if not run.strip():
        raise PitbirdError("forget", "no run is named", '`pitbird sql "FROM runs"` lists them.')
    removed, unloaded = forget_run(find_run(find_root() / HOME, run))
    if json:
        print_json({"forgotten": removed})
        return
    out(f"Forgot {' and '.join(removed)}.")
    if not unloaded:
        out("Another process holds history.duckdb. The rows leave that file when it is next free.", "dim")


def _start(suite: str, options: Options | None, dry_run: bool, as_json: bool, **more: Any) -> int:
    if not dry_run:
        from pitbird.warehouse import checker

        checker.start()  # the slowest import of all, so it goes first
    from pitbird.flows import launch

    request = Request(suite, **asdict(options or Options()), **more)
    if not dry_run:
        return show_run(launch.start(request, project()), as_json)
    from pitbird.tasks_lib.jobs.planning import dry_run as estimate
    from pitbird.warehouse.queries.past_arms import past_arms

    config = project()
    estimated = estimate(request, config, partial(past_arms, config.home))
    if as_json:
        print_json(estimated)
    else:
        _print_estimate(estimated)
    return 0


def _print_estimate(estimated: dict[str, Any]) -> None:
    from pitbird.tasks_lib.report.console import table
    from pitbird.tasks_lib.runs.forecast import in_words

    trials, cases = estimated["trials"], estimated["cases"]
    out(f"{trials:,} trials: {cases:,} cases x {estimated['repeats']} on each arm. Nothing was sent.", "bold")
    rows = [["Arm", "Trials", "Reused", "Expected", "Worst case", "Expected tokens", "Worst-case tokens"]]
    for arm in estimated["arms"]:
        counts = [f"{arm[name]:,}" for name in ("trials", "reused", "expected_tokens", "worst_case_tokens")]
        rows.append(
            [arm["arm"], *counts[:2], dollars(arm["expected_usd"]), dollars(arm["worst_case_usd"]), *counts[2:]]
        )
    console().print(table(rows))
    for sentence in in_words(estimated):
        out(sentence)
    out("The worst case has every call use its whole output limit; most use a small part.", "dim")
    for note in estimated["notes"]:
        out(note, "dim")
