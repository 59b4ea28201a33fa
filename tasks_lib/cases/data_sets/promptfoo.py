"""promptfoo's tests: a sheet with `__expected` columns, or rows with `vars` and `assert`."""

import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pitbird.tasks_lib.cases.data_sets.data_set import Imported
from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES
from pitbird.tasks_lib.config.cells import one_or_many, text_cell
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks.assertions import TESTS
from pitbird.tasks_lib.model import Json, PitbirdError

TAKES_CHECKS = False
FILE = "file://"
TEST_KEYS = ("vars", "assert", "description", "metadata", "options")
OPTIONS = ("disableVarExpansion", "provider", "rubricPrompt", "runSerially")  # the last three change no grade here
MOST_COMBINATIONS = 10_000
# Its other assertions. A cell that starts with none of these names is the exact answer.
OTHERS = """javascript fn eval grade python ruby llm-rubric agent-rubric search-rubric answer-relevance bleu gleu meteor
classifier contains-(?:html|sql|xml) context-\\w+ conversation-relevance cost factuality finish-reason g-eval guardrails
is-(?:html|refusal|sql|xml) is-valid-[\\w-]+ latency pi model-graded-\\w+ moderation perplexity(?:-score)? rouge-[lns]
similar(?::cosine|:dot|:euclidean)? tool-call-f1 skill-used trajectory:[\\w-]+ trace-[\\w-]+ webhook"""
CELL = re.compile(rf"((?:not-)?(?:{'|'.join([*TESTS, *OTHERS.split()])}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
VARIABLE = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*\}\}|\{[{%]")


def fits(row: Json, named: Json) -> bool:
    if "vars" in row or ("assert" in row and "prompt" not in named and "messages" not in named):
        return isinstance(row.get("vars", {}), dict | None) or str(row["vars"]).startswith(FILE)
    return "__" in "".join(row) and any(name.lower().startswith("__expected") for name in row)


def read(row: Json, named: Json, path: Path, place: str, has_prompt: bool) -> Iterator[Imported]:
    test = as_test(row, place)
    options = convert(test.get("options") or {}, Json, f"{place}, options")
    if key := next(iter([*test.keys() - set(TEST_KEYS), *options.keys() - set(OPTIONS)]), None):
        raise PitbirdError(place, f"promptfoo's `{key}` cannot be honoured", "Remove it.")
    written = convert(loaded(test.get("vars") or {}, path, place), Json, f"{place}, vars")
    tags = convert(test.get("metadata") or {}, Json, f"{place}, metadata").get("tags")
    for variables in _combinations(written, not options.get("disableVarExpansion"), place):
        variables = {name: loaded(value, path, place) for name, value in variables.items()}
        assertions = [_assertion(one, variables, path, place) for one in one_or_many(test.get("assert"))]
        fields = {name: value for name, value in (("assert", assertions), ("tags", tags)) if value}
        if has_prompt or not (name := "prompt" if "prompt" in variables else len(variables) == 1 and min(variables)):
            yield Imported(fields, variables)
        else:
            note = f"{path.name} has no prompt, so `{name}` was sent as it is. `--case prompt=TEMPLATE` gives one."
            yield Imported(fields | {"prompt": variables[name]}, variables, (note,) * (name != "prompt"))


def as_test(row: Json, place: str) -> Json:
    """A sheet's row, in the form that a test has in YAML."""
    if "vars" in row or "assert" in row or row.keys() <= set(TEST_KEYS):
        return row
    test: Json = {"vars": {name: value for name, value in row.items() if not name.startswith("__")}, "assert": []}
    for column, cell in row.items():
        name, cell = column.lower(), str(text_cell("" if cell is None else cell)).strip()
        if name.startswith("__expected") and cell:
            test["assert"].append(_from_cell(cell))
        elif name in ("__metadata:tags", "__metadata:tags[]"):
            test["metadata"] = {"tags": cell.replace("\\,", " ")}
        elif cell and name.startswith("__") and not name.startswith(("__description", "__metric", "__metadata")):
            raise PitbirdError(place, f"promptfoo's `{column}` cannot be honoured", "Remove that column.")
    return test


def _from_cell(cell: str) -> Json:
    if not (found := CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    assertion: Json = {"type": found[1], "value": (found[3] or "").strip() or None}
    return assertion | {"threshold": float(found[2] or 0.75)} if "levenshtein" in found[1] else assertion


def _combinations(variables: Json, expands: bool, place: str) -> Iterator[Json]:
    """A list of text makes a test of each item."""
    is_list = {
        name: expands and isinstance(v, list) and isinstance(next(iter(v), 0), str) for name, v in variables.items()
    }
    choices = [value if is_list[name] else [value] for name, value in variables.items()]
    if prod(map(len, choices)) > MOST_COMBINATIONS:
        raise PitbirdError(place, f"its lists make over {MOST_COMBINATIONS:,} combinations", "Split the test.")
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _assertion(written: Any, variables: Json, path: Path, place: str) -> Any:
    if not isinstance(written, dict):
        return written
    if isinstance(written.get("assert"), list):
        return written | {"assert": [_assertion(one, variables, path, place) for one in written["assert"]]}
    if (kind := str(written.get("type")).removeprefix("not-")) not in TESTS:
        return written
    value = written.get("value")
    if isinstance(value, str) and value.startswith(FILE):
        value = loaded(value, path, place)
    elif isinstance(value, list):
        value = [_filled(loaded(item, path, place), variables, place) for item in value]
    else:
        value = _filled(value, variables, place)
    return written | {"value": _parsed(path, value) if kind.endswith("-json") and isinstance(value, str) else value}


def _filled(value: object, variables: Json, place: str) -> object:
    """Put in the variables that an assertion names. No more of a template is run, since this is a row's text."""

    def variable(found: re.Match[str]) -> str:
        known: Any = variables
        for step in (found[1] or "").split("."):
            known = known.get(step) if isinstance(known, dict) else None
        if known is None:
            fix = "Use {{ name }} alone, for one of the test's `vars`."
            raise PitbirdError(place, f"the template in the assertion {found.string[:80]!r} cannot be honoured", fix)
        return ",".join(str(text_cell(item)) for item in one_or_many(known))

    return VARIABLE.sub(variable, value) if isinstance(value, str) else value


def file_named(written: str, path: Path, place: str) -> Path:
    """A visible file under the tests' folder or the current one, so that a downloaded test cannot send others."""
    file, folder = (path.parent / written.removeprefix(FILE)).resolve(), path.parent.resolve()
    if re.search(r"\.([cm]?[jt]s|py|rb|sh)(:[\w.]+)?$", written) or written.startswith(("exec:", "python:")):
        raise PitbirdError(place, f"the program {written} cannot be honoured", "Put what it gives in a file.")
    inside = [file.relative_to(top).parts for top in (folder, Path.cwd().resolve()) if file.is_relative_to(top)]
    if all(any(part.startswith(".") for part in parts) for parts in inside):
        raise PitbirdError(place, f"{written} is hidden, or outside this folder", f"Copy it into {folder}.")
    return file


def loaded(value: object, path: Path, place: str) -> Any:
    """What a `file://` value names: its text or, for JSON and YAML, its data."""
    if not (isinstance(value, str) and value.startswith(FILE)):
        return value
    text = read_text(file := file_named(value, path, place), MAX_ROW_BYTES).replace("\r\n", "\n").strip()
    return _parsed(file, text) if file.suffix.lower() in (".json", ".yaml", ".yml") else text


def _parsed(path: Path, text: str) -> Any:
    from pitbird.tasks_lib.cases.readers.yaml_files import Document

    document = Document(path, text)
    return document.value(document.roots[0]) if document.roots else None
