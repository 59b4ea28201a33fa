"""One change in the ways that models write. Each way is given the text before and after, for each path."""

import difflib
import re


def hunks(before, after):
    """Each as its header and its marked lines."""
    lines = list(difflib.unified_diff(before.split("\n")[:-1], after.split("\n")[:-1], lineterm=""))[2:]
    starts = [at for at, line in enumerate(lines) if line.startswith("@@")]
    return [(lines[at], lines[at + 1 : end]) for at, end in zip(starts, [*starts[1:], None], strict=False)]


def fenced(text, info=""):
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{info}\n{text}{fence}\n"


def lines(items):
    return "".join(f"{item}\n" for item in items)


def diff(files, header=str, body=list, name=str):
    parts = (
        f"--- a/{name(path)}\n+++ b/{name(path)}\n" + "".join(lines([header(h), *body(b)]) for h, b in hunks(*texts))
        for path, texts in files.items()
    )
    return fenced("".join(parts), "diff")


def each_line(change, markers=" "):
    return lambda body: [line[0] + change(line[1:]) if line[0] in markers else line for line in body]


def draft(files):
    return diff(files, body=each_line(lambda line: f"{line} draft", "+"))


def search_replace(files, opening="{path}\n```\n"):
    def block(path, body):
        old, new = (lines(line[1:] for line in body if line[0] != other) for other in "+-")
        return f"{opening.format(path=path)}<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n"

    return "\n".join(block(path, body) for path, texts in files.items() for _, body in hunks(*texts))


def begin_patch(files):
    parts = (
        f"*** Update File: {path}\n" + "".join(lines(["@@", *body]) for _, body in hunks(*texts))
        for path, texts in files.items()
    )
    return f"*** Begin Patch\n{''.join(parts)}*** End Patch\n"


def whole(files, heading="**{path}**\n\n", info="", top=""):
    return "\n".join(
        heading.format(path=path) + fenced(top.format(path=path) + after, info.format(path=path))
        for path, (_, after) in files.items()
    )


def unnumbered(_):
    return "@@ ... @@"


def dedented(body):
    common = min((len(line[1:]) - len(line[1:].lstrip(" ")) for line in body if line[1:].strip()), default=0)
    return [line[0] + line[1 + common :] for line in body]


WAYS = {
    "a diff": diff,
    "no line numbers": lambda files: diff(files, unnumbered),
    "wrong counts": lambda files: diff(files, lambda header: re.sub(r",\d+", ",99", header)),
    "blank context dropped": lambda files: diff(files, body=lambda body: [line for line in body if line != " "]),
    "comments shortened": lambda files: diff(
        files, body=each_line(lambda x: re.sub(r"(\s(#|//) .{4}).+", r"\1...", x))
    ),
    "indentation dropped": lambda files: diff(files, body=dedented),
    "no top folder": lambda files: diff(files, name=lambda path: path.split("/", 1)[-1]),
    "an extra folder": lambda files: diff(files, name="project/{}".format),
    "CRLF": lambda files: diff(files).replace("\n", "\r\n"),
    "the diff twice": lambda files: f"{diff(files)}\nOnce more:\n{diff(files)}",
    "a draft first": lambda files: f"{draft(files)}\nNo, that is wrong.\n{diff(files)}",
    "a draft and a heading": lambda files: f"{draft(files)}\n## Final answer\n{search_replace(files)}",
    "a diff and its result": lambda files: f"{diff(files)}\nThat gives:\n\n{whole(files)}",
    "SEARCH/REPLACE": search_replace,
    "SEARCH/REPLACE, named inside": lambda files: search_replace(files, "```python\n### {path}\n"),
    "Begin Patch": begin_patch,
    "Begin Patch in a shell": lambda files: fenced(f"apply_patch <<'EOF'\n{begin_patch(files)}EOF\n", "bash"),
    "whole files": whole,
    "whole files after a sentence": lambda files: whole(files, "Here is the new `{path}`, in full:\n"),
    "whole files named in the fence": lambda files: whole(files, "", 'text title="{path}"'),
    "whole files named in a comment": lambda files: whole(files, "", "text", "# {path}\n"),
}
