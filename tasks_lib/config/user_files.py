"""Reading a file that a user wrote."""

import io
from collections.abc import Iterator
from pathlib import Path

import webencodings

from pitbird.tasks_lib.model import PitbirdError

MAX_FILE_BYTES = 1 << 30
PIECE_BYTES = 1 << 20


def check_size(path: Path, limit: int = MAX_FILE_BYTES) -> int:
    size = path.stat().st_size if path.exists() else 0
    if size > limit:
        raise PitbirdError(path, f"the file is over the limit of {limit >> 20} MB", "Split or trim it.")
    return size


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return "".join(_decoded(path, limit))


def text_pieces(path: Path) -> Iterator[str]:
    """A file's text a piece at a time, with each line ending as a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, _decoded(path, MAX_FILE_BYTES))
    yield newlines.decode("", final=True)


def _decoded(path: Path, limit: int) -> Iterator[str]:
    """Read UTF-8, or what a byte-order mark names. Legacy code pages cannot be told apart, so they are refused."""
    lines = 0
    try:
        check_size(path, limit)
        with path.open("rb") as file:
            for text in webencodings.iter_decode(iter(lambda: file.read(PIECE_BYTES), b""), "utf-8", "strict")[0]:
                if "\0" in text:
                    problem = "the file is binary, or UTF-16 with no byte-order mark"
                    raise PitbirdError(path, problem, "Save it as UTF-8 text.")
                lines += text.count("\n")
                yield text
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start) + 1
        fix = "Save the file as UTF-8 (in Excel: 'CSV UTF-8')."
        raise PitbirdError(f"{path}, line {line}", "the text is not UTF-8", fix) from None
    except OSError as error:
        raise PitbirdError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
