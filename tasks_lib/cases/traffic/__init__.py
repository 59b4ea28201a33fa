"""Files of recorded traffic, one format to a file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.fields import ASKS
from pitbird.tasks_lib.cases.readers import SHEETS, TEXT_FILES, file_rows
from pitbird.tasks_lib.cases.readers.rows import Row, field_name
from pitbird.tasks_lib.cases.traffic.format import Exchange, TrafficFormat, UnusableError
from pitbird.tasks_lib.model import Json, PitbirdError, listed

# A row is read by the first of these that it fits.
FORMATS: list[TrafficFormat] = listed(
    __name__,
    "opentelemetry",
    "langfuse",
    "batch",
    "litellm",
    "fine_tuning",
    "requests",
)


def traffic_rows(path: Path) -> Iterator[Row]:
    """Read a file's rows, or a whole folder's, so that a file of requests meets its file of results."""
    for file in sorted(f for f in path.iterdir() if f.suffix.lower() in TEXT_FILES) if path.is_dir() else [path]:
        if file.suffix.lower() not in TEXT_FILES:
            raise PitbirdError(path, "this kind of file is not read", f"Save it as one of {', '.join(TEXT_FILES)}.")
        for place, row in file_rows(file, (*ASKS, "input")):
            if file.suffix.lower() in SHEETS and isinstance(row, dict):
                row = {field_name(name): cell for name, cell in row.items() if cell}
            yield place.removeprefix(f"{file.parent}/"), row


def exchanges_in(row: Json) -> Iterable[Exchange | UnusableError]:
    return next((kind.read(row) for kind in FORMATS if kind.fits(row)), ())
