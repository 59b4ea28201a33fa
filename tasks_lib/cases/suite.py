"""A suite's cases from a file or a folder, checked before anything is sent."""

import random
from collections.abc import Iterable, Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.files import CASE_FILES, read_case_file
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import Case, CodeCase, PitbirdError
from pitbird.tasks_lib.system.secrets import Hit, secret_among


def read_suite(path: Path, config: Config) -> list[Case]:
    cases: dict[str, Case] = {}
    places: dict[str, str] = {}
    for place, case in _read(path, config):
        if case.id in cases:
            fix = "Give each its own `id`."
            raise PitbirdError(place, f"this case repeats the id or the input of {places[case.id]}", fix)
        if not isinstance(case, CodeCase) and (hit := secret_in(case, config.secrets.allow)):
            raise hit.refusal(place)
        cases[case.id], places[case.id] = case, place
    if not cases:
        raise PitbirdError(path, "there are no cases here", 'Add one, such as {"prompt": "2+2?", "expected": "4"}.')
    return shuffled(cases.values())


def shuffled(cases: Iterable[Case]) -> list[Case]:
    """Put them in a random order that is always the same, so that a run which stops early has seen a fair sample."""
    ordered = sorted(cases, key=lambda case: case.id)
    random.Random(0).shuffle(ordered)
    return ordered


def secret_in(case: Case, allow: Iterable[str]) -> Hit | None:
    return secret_among([case.messages, case.tools, case.request_options], allow)


def _read(path: Path, config: Config) -> Iterator[tuple[str, Case]]:
    if not path.is_dir():
        yield from read_case_file(path)
        return
    from pitbird.tasks_lib.cases.folders import read_case_folders

    if (path / "prompt.txt").exists():
        raise PitbirdError(path, "this is one case, not a suite", "Name the folder that holds it.")
    yield from read_case_folders(path, config)
    for file in sorted(path.iterdir()):
        if file.suffix.lower() in CASE_FILES and file.is_file() and not file.name.startswith("."):
            yield from read_case_file(file)
