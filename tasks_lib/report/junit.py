"""JUnit XML: a test for each verdict, then one for each trial."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.report.text import MARKS, TONES, brief, plain

ELEMENTS = {
    "soft_fail": "failure",
    "hard_fail": "failure",
    "error": "error",
    "skipped": "skipped",
    "unchecked": "skipped",
}
COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(summary: Json, trials: Iterable[Json]) -> str:
    root = Element("testsuites", name=plain(f"pitbird {summary['suite']}"))
    suites: dict[str, Element] = {}

    def test(group: str, name: str, seconds: float | None, problem: str | None, message: str, body: str) -> None:
        group = plain(f"{summary['suite']}.{group}")
        if group not in suites:
            suites[group] = SubElement(
                root, "testsuite", name=group, timestamp=f"{summary['started_at']:%Y-%m-%dT%H:%M:%S}"
            )
        case = SubElement(suites[group], "testcase", classname=group, name=plain(name), time=f"{seconds or 0:.3f}")
        if problem:
            SubElement(case, problem, message=brief(message, 300)).text = plain(body)

    for verdict in summary["verdicts"]:
        problem = None if TONES[MARKS[verdict["result"]]] == "good" else "failure"
        test(
            "verdict",
            verdict["arm"],
            0,
            problem,
            f"{verdict['result']}: {verdict['reasons'][0]}",
            "\n".join(verdict["reasons"]),
        )
    for trial in trials:
        name = trial["case_id"] + (f" #{trial['repeat']}" if summary["repeats"] > 1 else "")
        body = f"{trial['detail'] or ''}\n\n{(trial['answer'] or '')[:4000]}".strip()
        test(
            trial["arm"],
            name,
            trial["seconds"],
            ELEMENTS.get(trial["outcome"]),
            trial["reason"] or trial["outcome"],
            body,
        )
    for group in (root, *suites.values()):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for attribute, element in COUNTED.items():
            group.set(attribute, str(len(group.findall(f".//{element}"))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"
