"""Finding the suite that a run's options name."""

import os
from pathlib import Path
from typing import NamedTuple

from pitbird.tasks_lib.config.project import slug
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings, SuiteSettings
from pitbird.tasks_lib.model import PitbirdError, Request, digest, suggest

CASES_FOR_A_VERDICT = 100


class Suite(NamedTuple):
    name: str
    path: Path
    settings: SuiteSettings

    @property
    def needs_mining(self) -> bool:
        return bool(self.settings.mine) and not (self.path.is_file() or any(self.path.glob("*/prompt.txt")))


def find_suite(request: Request, config: Config) -> Suite:
    """Find a configured name, a case file, a folder of cases, or a git repository to mine."""
    if settings := config.suites.get(request.suite):
        suite = Suite(request.suite, config.path(settings.cases), settings)
    else:
        path = Path(request.suite).expanduser().resolve()
        if not path.exists():
            fix = suggest(request.suite, config.suites) if config.suites else "Check the path."
            raise PitbirdError(request.suite, "this is no configured suite, file or folder", fix)
        name = path.stem if path.is_file() else path.name
        if name in config.suites and config.path(config.suites[name].cases) != path:
            name = os.path.join(".", os.path.relpath(path, config.root))  # noqa: PTH118 - other cases, another history
        suite = Suite(name, path, SuiteSettings(str(path)))
        if (path / ".git").exists() and not any(path.glob("*/prompt.txt")):
            mined = config.home / "mined" / f"{slug(path.name)}-{digest(str(path), request.test)[:6]}"
            mine = MineSettings(str(path), CASES_FOR_A_VERDICT, test=request.test, fill=True)
            return Suite(name, mined, SuiteSettings(str(mined), mine))
    if request.test:
        fix = "Give it to `pitbird mine` instead."
        raise PitbirdError("--test", "it applies only when SUITE is a git repository", fix)
    return suite
