"""A team's own app as an arm: on text cases, a `command` may read the project that it is part of."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.cases.suite import case_files
from pitbird.tasks_lib.config.project import HOME
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import AgentArm, Case, CodeCase
from pitbird.tasks_lib.system.workspace import Workspace

NEVER_LENT = (HOME, ".git", ".env", ".env.*", "*.env", ".envrc", ".netrc")


def in_its_project(arm: AgentArm, config: Config) -> AgentArm:
    """A home folder is no project. It is the root only because no pitbird.toml marks one."""
    if not arm.command or Path.home().resolve().is_relative_to(config.root):
        return arm
    return _withholding(replace(arm, project=str(config.root)), (config.path(s.cases) for s in config.suites.values()))


def for_cases(arm: AgentArm, suite: Path, cases: Iterable[Case]) -> AgentArm:
    """On a change to files it works in the case's own, and today's project could hold the answer."""
    if any(isinstance(case, CodeCase) for case in cases):
        return replace(arm, project=None, withheld=())
    return _withholding(arm, [suite, *case_files(suite)] if suite.is_dir() else [suite])


def _withholding(arm: AgentArm, paths: Iterable[Path]) -> AgentArm:
    inside = (str(path.relative_to(arm.project)) for path in paths if arm.project and path.is_relative_to(arm.project))
    return replace(arm, withheld=tuple(sorted({*arm.withheld, *inside})))


def lend_project(space: Workspace, arm: AgentArm) -> None:
    """Fill the workspace with links to the project's files. It can add files beside them, and change none."""
    if arm.project and (root := Path(arm.project)).is_dir():
        _lend(space, root, space.tree, [root / name for name in arm.withheld])


def _lend(space: Workspace, source: Path, target: Path, withheld: list[Path]) -> None:
    for entry in source.iterdir():
        link, is_secret = target / entry.name, any(fnmatchcase(entry.name, name) for name in NEVER_LENT)
        if is_secret or entry in withheld or os.path.lexists(link) or not (entry.is_file() or entry.is_dir()):
            continue
        if any(entry in path.parents for path in withheld):
            link.mkdir()
            _lend(space, entry, link, withheld)
        else:
            link.symlink_to(entry)
            space.lent.append(entry)
