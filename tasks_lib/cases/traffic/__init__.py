"""Files of recorded traffic, one format to a file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.files import CASE_FILES, case_rows
from pitbird.tasks_lib.cases.rows import Row
from pitbird.tasks_lib.cases.traffic.format import Exchange, TrafficFormat
from pitbird.tasks_lib.model import Json, listed

# A row is read by the first of these that it fits.
FORMATS: list[TrafficFormat] = listed(
    __name__,
    "batch",
    "litellm",
    "fine_tuning",
    "requests",
)


def traffic_rows(path: Path) -> Iterator[Row]:
    """Read a file's rows, or a whole folder's, so that a file of requests meets its file of results."""
    for file in sorted(f for f in path.iterdir() if f.suffix.lower() in CASE_FILES) if path.is_dir() else [path]:
        for place, row in case_rows(file):
            yield place.removeprefix(f"{file.parent}/"), row


def exchanges_in(row: Json) -> Iterable[Exchange]:
    return next((kind.read(row) for kind in FORMATS if kind.fits(row)), ())
