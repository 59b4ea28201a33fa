"""A reply to a rebuild case that gives the function itself, and no edit."""

from textwrap import dedent, indent

from pitbird.tasks_lib.grading.patches import blocks, extract
from pitbird.tasks_lib.grading.syntax import Source, with_wrappers


def with_function(source: Source, reference: str, reply: str) -> str | None:
    """The file, with the last fenced block that starts as the emptied function does in its place."""
    hunk = extract(reference)[0].hunks[0]
    stub = (hunk.start or 0) + next(at for at, line in enumerate(hunk.lines) if line[:1] in "+-")
    if not (around := [found for found in source.definitions() if found.is_function and stub in found.lines]):
        return None
    lines, span = source.text.split("\n"), around[0].lines
    first, above = lines[span[0] - 1], with_wrappers(source, around[0].node).split("\n")
    for block in reversed([block.lines for block in blocks(reply) if block.fenced]):
        starts = (at for at, line in enumerate(block) if line.strip() == first.strip())
        at = next(starts, None)
        if at is not None and {"", *map(str.strip, above)}.issuperset(map(str.strip, block[:at])):
            written = indent(dedent("\n".join(block[at:])), first[: len(first) - len(first.lstrip())]).rstrip()
            return "\n".join([*lines[: span[0] - 1], written, *lines[span[-1] :]])
    return None
