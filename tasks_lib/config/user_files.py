"""Reading a file that a user wrote."""

from pathlib import Path

import webencodings

from pitbird.tasks_lib.model import PitbirdError

MAX_FILE_BYTES = 1 << 30


def check_size(path: Path, limit: int = MAX_FILE_BYTES) -> int:
    size = path.stat().st_size if path.exists() else 0
    if size > limit:
        raise PitbirdError(path, f"the file is over the limit of {limit >> 20} MB", "Split or trim it.")
    return size


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read UTF-8, or what a byte-order mark names. Legacy code pages cannot be told apart, so they are refused."""
    try:
        check_size(path, limit)
        text: str = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fix = "Save the file as UTF-8 (in Excel: 'CSV UTF-8')."
        raise PitbirdError(f"{path}, line {line}", "the text is not UTF-8", fix) from None
    except OSError as error:
        raise PitbirdError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
    if "\0" in text:
        raise PitbirdError(path, "the file is binary, or UTF-16 with no byte-order mark", "Save it as UTF-8 text.")
    return text
