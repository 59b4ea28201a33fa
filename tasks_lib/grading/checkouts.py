"""Workspaces in which a case's code can run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pitbird.tasks_lib.model import CodeCase
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.build_caches import lend_caches
from pitbird.tasks_lib.system.sandbox.dependencies import link_dependencies
from pitbird.tasks_lib.system.sandbox.run import SandboxCommand, run_confined
from pitbird.tasks_lib.system.workspace import Store, Workspace, workspace

SETUP_SECONDS = 900


class SetupError(Exception):
    pass


class Checkouts(NamedTuple):
    """Fresh workspaces for trees that `store` has."""

    store: Store
    case: CodeCase
    sandbox: SandboxSettings

    @contextmanager
    def of(self, tree: str) -> Iterator[Workspace]:
        with workspace(self.case.start, self.case.objects, str(self.store.folder / "objects")) as space:
            set_up(space, self.case, self.case.start, self.sandbox)
            space.move_to(tree)
            yield space


def set_up(space: Workspace, case: CodeCase, tree: str, sandbox: SandboxSettings) -> None:
    """Check out a tree that no model has touched and run the set-up command, which alone may use the network."""
    space.check_out(tree)
    if case.repository:
        lend_caches(space, case.repository)
    if case.setup:
        command = SandboxCommand(("sh", "-c", case.setup), space, case.repository, network=True, timeout=SETUP_SECONDS)
        result = run_confined(command, sandbox)
        if result.status or result.limit:
            raise SetupError(f"the set-up command failed: {result.tail}")
    elif case.repository:
        link_dependencies(space, case.repository)
