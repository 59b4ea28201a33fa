"""The `case` table of a suite or an arm, and `--case`: templates for the fields of every row."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.model import Json, PitbirdError

ARM_FIELDS = ("system", "prompt")
MAX_TEMPLATE_BYTES = 1 << 20
NAMES_A_FILE = re.compile(r"""@(?!.*[{}\n])(?P<at>\S+|.+\.\w+)|\{\s*file\s*=\s*["'](?P<table>.+)["']\s*\}""")


def with_files_read(table: Json, root: Path) -> Json:
    """Put the text of each `{ file = "path" }` in its place, as a field or as a message's content."""

    def read(value: object) -> object:
        if isinstance(value, list) and all(isinstance(message, dict) and "content" in message for message in value):
            return [message | {"content": read(message["content"])} for message in value]
        match value:
            case {"file": str(name), **others} if not others and "{{" not in name:
                text = read_text(root / Path(name).expanduser(), MAX_TEMPLATE_BYTES)
                if not text.strip():
                    raise PitbirdError(name, "the file is empty", "Write the template in it.")
                return re.sub(r"\r\n?", "\n", text).rstrip()
        return value

    return {name: read(value) for name, value in table.items()}


def check_arm_table(place: str, table: Json) -> None:
    for name, value in table.items():
        if name not in ARM_FIELDS:
            fix = "An arm may set `system` and `prompt`. The checks are the suite's, so that all arms meet the same."
            raise PitbirdError(f"{place}, case", f"`{name}` cannot be set for one arm", fix)
        if not (isinstance(value, str) or (isinstance(value, dict) and isinstance(value.get("file"), str))):
            raise PitbirdError(f"{place}, case.{name}", "it is not text", 'Write a template, or { file = "path" }.')


def table_of(options: Iterable[str]) -> Json:
    """Read FIELD=TEMPLATE options. Of two for one field, the later counts."""
    table: Json = {}
    for name, template in map(_split, options):
        table[name] = template
        if file := NAMES_A_FILE.fullmatch(template):
            table[name] = {"file": file["at"] or file["table"]}
        elif name not in ARM_FIELDS and template.startswith(("[", "{")):
            with suppress(ValueError, RecursionError):  # as a structure, so that a row's quotes cannot break it
                table[name] = json.loads(template)
    return table


def options_of(table: Mapping[str, object]) -> tuple[str, ...]:
    def written(value: object) -> str:
        if isinstance(value, dict) and value.keys() == {"file"}:
            return _file_option(value["file"])
        return value if isinstance(value, str) else json.dumps(value)

    return tuple(f"{name}={written(value)}" for name, value in table.items())


def rooted(options: Iterable[str], root: Path) -> tuple[str, ...]:
    """One command's options, checked, and with paths that start from the project's folder."""

    def moved(name: str, template: str) -> str:
        if file := NAMES_A_FILE.fullmatch(template):
            return _file_option(os.path.relpath(Path(file["at"] or file["table"]).expanduser(), root))
        return os.path.relpath(template, root) if name == "python" and template and "{{" not in template else template

    given: dict[str, str] = {}
    for name, template in map(_split, options):
        if name in given:
            fix = f"""Give it once, as a list: {name}='["a", "b"]'."""
            raise PitbirdError("--case", f"`{name}` is given twice", fix)
        if name in ARM_FIELDS and os.path.isfile(template):  # noqa: PTH113 - any text
            problem = f"the `{name}` would be the name of a file, and not its text"
            raise PitbirdError("--case", problem, f"Write {name}=@{template}.")
        given[name] = moved(name, template)
    return tuple(f"{name}={template}" for name, template in given.items())


def _file_option(path: object) -> str:
    return f'{{ file = "{path}" }}'


def _split(option: str) -> tuple[str, str]:
    name, equals, template = option.partition("=")
    if not (equals and name.strip().isidentifier()):
        fix = "Write it as --case 'prompt={{ question }}', or as --case system=@prompt.txt."
        raise PitbirdError("--case", f"{option[:60]!r} is not FIELD=TEMPLATE", fix)
    return name.strip().lower(), template
