"""Reading a case file, in a process with limits where it needs one."""

from collections.abc import Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.mapping import Mapped, Mapping
from pitbird.tasks_lib.cases.readers import CASE_FILES, TEXT_FILES, YAML, file_rows
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.user_files import check_size
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.limited import limited

MEMORY, MEMORY_FOR_A_BYTE = 2 << 30, 16


def read_case_file(path: Path, tables: CaseTables) -> Iterator[Mapped]:
    """A template, or a few bytes of a packed file, can ask for any amount of memory. Plain text cannot."""
    if path.suffix.lower() not in CASE_FILES:
        raise PitbirdError(path, "this kind of file is not read", f"Save it as one of {', '.join(CASE_FILES)}.")
    if path.suffix.lower() in TEXT_FILES and not tables.are_given:
        yield from _mapped_rows(path, tables)
        return
    memory = MEMORY + MEMORY_FOR_A_BYTE * check_size(path)
    try:
        yield from limited(memory, _mapped_rows, path, tables)
    except MemoryError:
        fix = "Split the file. In a workbook, clear any stray cells that are far from the table."
        raise PitbirdError(path, f"it is nested too deeply, or needs over {memory >> 30} GB to read", fix) from None


def _mapped_rows(path: Path, tables: CaseTables) -> Iterator[Mapped]:
    if path.suffix.lower() in YAML:
        from pitbird.tasks_lib.cases.promptfoo_config import yaml_cases

        return yaml_cases(path, tables)
    mapping = Mapping(path, tables)
    return mapping.apply(file_rows(path, mapping.anchors))
