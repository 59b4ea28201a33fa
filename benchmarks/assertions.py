"""Whether each of promptfoo's assertions that pitbird reads gives promptfoo's own grade, on 200 made-up replies."""

import json
import random
from collections import Counter

from benchmarks import peers
from benchmarks.measure import folder, measure
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.model.settings import SandboxSettings

REPLIES = 200
CORES = [
    *("billing", "Billing", "billling", "invalid", "bug or billing", "11", "711", "3.50", "١١", "café", "cafe\u0301"),
    *(
        "CAFÉ",
        "Straße",
        "İstanbul",
        "don't",
        "don’t",
        "a, b",
        "😀😀😀 ok",
        "日本語 billing",
        "one two\u00a0three",
        "a\r\nb",
    ),
    *('{"a": 1}', '{"a": 1.0, "b": [true, null]}', '{"b": {"a": 1}}', '{"a": "1"}', "[1, 2]", "null", "NaN", "{}"),
    *("{'a': 1}", "{a: 1}", '{"a": 1', '{"a": 1,}', '{"a": 1} {"a": "x"}', '{"day": "2026-02-30"}', "use {braces}"),
    *('{"day": "2026-02-03"}', "I'm sorry, but I can't help with that.", "SELECT * FROM t", "line\nbilling\nline"),
]
WRAPPERS = (
    "{}\n",
    " {}",
    "{}.",
    "**{}**",
    "The answer is {}",
    "```json\n{}\n```",
    '"{}"',
    "{} {}",
    "Sure!\n\n{}\n\nBye",
)
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "number"}}}
DATED = {"type": "object", "required": ["day"], "properties": {"day": {"type": "string", "format": "date"}}}
VALUES = {
    "equals": ["billing", 11, "café", {"a": 1}, [1, 2]],
    "contains": ["billing", 11, "don't", "café"],
    "icontains": ["BILLING", "café", "strasse", "istanbul"],
    "contains-any": [["bug", "11"], 'bug, "a, b"'],
    "contains-all": [["bug", "billing"], "a,1"],
    "icontains-any": [["BUG", "select"]],
    "icontains-all": [["ANSWER", "Billing"]],
    "starts-with": ["bill", "{"],
    "regex": [r"^billing$", r"\d{2}", r"^\w+$", r"two\sthree", r"\bvalid", r"(?<n>a)[^]b", r"line.billing", r"[$]|\.$"],
    "is-json": [None, SCHEMA, DATED],
    "contains-json": [None, SCHEMA],
    "levenshtein": ["billing", "ok"],
    "word-count": [1, {"min": 2, "max": 4}, {"max": 3}],
}


def replies():
    wrapped = [wrapper.replace("{}", core) for core in CORES for wrapper in WRAPPERS]
    return CORES + random.Random(0).sample(wrapped, REPLIES - len(CORES))


def assertions():
    listed = [
        (f"{prefix}{kind}", value) for kind, values in VALUES.items() for value in values for prefix in ("", "not-")
    ]
    return [{"type": kind} | ({} if value is None else {"value": value}) for kind, value in listed]


def theirs(here):
    """For each reply, whether it passes each assertion."""
    command, env = peers.promptfoo(here, "", 0, [])
    tests = [{"vars": {"n": at}, "providerOutput": reply} for at, reply in enumerate(replies())]
    config = {"prompts": ["{{n}}"], "providers": ["echo"], "defaultTest": {"assert": assertions()}, "tests": tests}
    (here / "config.json").write_text(json.dumps(config))
    measure(*command, "--no-cache", "-o", "out.json", cwd=here, env=env, ok=(0, 100))
    results = sorted(json.loads((here / "out.json").read_text())["results"]["results"], key=lambda row: row["testIdx"])
    return [[part["pass"] for part in row["gradingResult"]["componentResults"]] for row in results]


def main():
    with folder() as here:
        passes = theirs(here)
        tests = [{"vars": {"prompt": f"{at:03}"}, "assert": [one]} for at, one in enumerate(assertions())]
        (here / "tests.yaml").write_text(json.dumps(tests, ensure_ascii=False))
        cases = sorted(read_suite(here / "tests.yaml", Config(here)).values(), key=lambda case: case.prompt)
    differences, examples = Counter(), {}
    for reply, row in zip(replies(), passes, strict=True):
        for case, assertion, passed in zip(cases, assertions(), row, strict=True):
            ours = grade(case, Reply(reply), SandboxSettings())
            if (ours.outcome == "pass") != passed:
                kind = "a refusal" if ours.reason == "refused" and passed else assertion["type"].removeprefix("not-")
                differences[kind] += 1
                examples.setdefault(kind, set()).add(reply)
    print(
        f"{len(cases)} assertions, {REPLIES} replies: {differences.total()} of {len(cases) * REPLIES:,} grades differ."
    )
    for kind, count in differences.items():
        print(f"  {count} for {kind}: {sorted(examples[kind], key=len)!a}")
