"""`pitbird drift`: a suite's whole history."""

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import SuiteSettings
from pitbird.tasks_lib.jobs.drift import SERIES_RULES, DriftJob
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.rules.tallies import series_by_arm
from pitbird.tasks_lib.runs.packs import is_of_a_suite
from pitbird.tasks_lib.runs.resets import read_resets
from pitbird.warehouse.history import open_history
from pitbird.warehouse.queries.nights import has_runs, suite_tallies


def suite_series(config: Config, suite: str) -> tuple[dict[str, DriftSeries], list[str]]:
    """Every arm's series, and the arms to report on: one that was taken out of the config no longer counts."""
    settings = config.suites.get(suite, SuiteSettings(""))
    with open_history(config.home, needed=is_of_a_suite) as db:
        tallies = suite_tallies(db, suite, SERIES_RULES)
    series = series_by_arm(tallies, read_resets(config.home, suite), settings.drift)
    return series, [arm for arm in settings.arms if arm in series] or list(series)


def is_canary(config: Config, suite: str) -> bool:
    with open_history(config.home, needed=is_of_a_suite) as db:
        return has_runs(db, suite, DriftJob.rule)
