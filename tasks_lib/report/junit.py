"""JUnit XML: a test for each verdict, then one for each trial."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pitbird.tasks_lib.model import FAILED, Json, Plan
from pitbird.tasks_lib.report.sections import RunReport
from pitbird.tasks_lib.system.text import brief, plain

ELEMENTS = dict.fromkeys(FAILED, "failure") | {"error": "error", "skipped": "skipped", "unchecked": "skipped"}
COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}

REPLY_CHARS = 4000


def junit(report: RunReport, plan: Plan, trials: Iterable[Json]) -> str:
    root = Element("testsuites", name=plain(f"pitbird {plan.suite}"))
    suites: dict[str, Element] = {}

    def test(group: str, name: str, seconds: float | None, problem: str | None, message: str, body: str) -> None:
        group = plain(f"{plan.suite}.{group}")
        if group not in suites:
            suites[group] = SubElement(root, "testsuite", name=group, timestamp=f"{plan.started_at:%Y-%m-%dT%H:%M:%S}")
        case = SubElement(suites[group], "testcase", classname=group, name=plain(name), time=f"{seconds or 0:.3f}")
        if problem:
            SubElement(case, problem, message=brief(message, 300)).text = plain(body)

    for verdict in report.verdicts:
        problem = None if verdict.tone == "good" else "failure"
        test("verdict", verdict.arm, 0, problem, f"{verdict.result}: {verdict.reasons[0]}", "\n".join(verdict.reasons))
    for trial in trials:
        name = trial["case_id"] + (f" #{trial['repeat']}" if plan.repeats > 1 else "")
        answer = trial["answer"] or ""
        rest = f"\n… and {len(answer) - REPLY_CHARS:,} more characters, in `pitbird report`" * (
            len(answer) > REPLY_CHARS
        )
        body = f"{trial['detail'] or ''}\n\n{answer[:REPLY_CHARS]}{rest}".strip()
        outcome = trial["outcome"]
        test(trial["arm"], name, trial["seconds"], ELEMENTS.get(outcome), trial["reason"] or outcome, body)
    for group in (root, *suites.values()):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for attribute, element in COUNTED.items():
            group.set(attribute, str(len(group.findall(f".//{element}"))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"
