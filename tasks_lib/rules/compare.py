"""The compare rule: may a candidate replace the baseline?"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, sqrt
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.model import FAILED, UNGRADED, Reason, Result, Verdict
from pitbird.tasks_lib.model.evidence import CompareEvidence
from pitbird.tasks_lib.model.settings import CompareSettings

Decision = tuple[Result, str]
EPSILON = 1e-9


class Row(NamedTuple):
    case_id: str
    outcome: str
    reason: str = ""


@dataclass(frozen=True)
class CompareContext:
    """What the rule needs to know beyond the outcomes."""

    settings: CompareSettings = field(default_factory=CompareSettings)
    critical: Collection[str] = ()
    marks: Sequence[str] = ()
    to_review: int = 0  # how many marks are needed before a suite with no tests can promote


class Side:
    """One arm's checked trials, by case."""

    def __init__(self, name: str, rows: Iterable[Row]) -> None:
        self.name = name
        self.planned, self.passed, self.failed = Counter[str](), Counter[str](), Counter[str]()
        self.missing, self.stopped = Counter[str](), 0
        self.hard: defaultdict[str, set[str]] = defaultdict(set)
        for case_id, outcome, reason in rows:
            self.planned[case_id] += 1
            if outcome == "pass":
                self.passed[case_id] += 1
            elif outcome in FAILED:
                self.failed[case_id] += 1
                if outcome == "hard_fail":
                    self.hard[reason].add(case_id)
            elif reason == Reason.STOPPED_EARLY:
                self.stopped += 1
            elif outcome in UNGRADED:
                self.missing[reason] += 1
        self.total = self.planned.total()

    def graded(self, case_id: str) -> int:
        return self.passed[case_id] + self.failed[case_id]

    @property
    def rate(self) -> float:
        return self.passed.total() / self.total if self.total else 0.0


def interval(differences: Sequence[float], confidence: float) -> tuple[float, float]:
    """A paired t interval, padded with one imaginary win and one loss so that it holds on small, lopsided suites."""
    from scipy.special import stdtrit

    n = len(differences) + 2
    centre = sum(differences) / n
    variance = (sum(d * d for d in differences) + 2 - n * centre**2) / (n - 1)
    half = float(stdtrit(len(differences) - 1, (1 + confidence) / 2)) * sqrt(variance / n)
    return max(centre - half, -1.0), min(centre + half, 1.0)


class Pairing:
    """The differences by case. A trial with no reply, on either side, counts against promotion and never to reject."""

    def __init__(self, ours: Side, theirs: Side, confidence: float) -> None:
        self.d = [(ours.passed[c] + theirs.failed[c]) / n - 1 for c, n in ours.planned.items()]
        both = [c for c in ours.planned if ours.graded(c) and theirs.graded(c)]
        self.seen = [ours.passed[c] / ours.graded(c) - theirs.passed[c] / theirs.graded(c) for c in both]
        self.mean = sum(self.d) / len(self.d)
        self.wins, self.losses = sum(d > EPSILON for d in self.seen), sum(d < -EPSILON for d in self.seen)
        self.low, self.high = interval(self.d, confidence) if len(self.d) > 1 else (-1.0, 1.0)
        self.seen_high = interval(self.seen, confidence)[1] if len(self.seen) > 1 else 1.0


def compare(ours: Side, theirs: Side | None, context: CompareContext) -> Verdict:
    if not ours.total:
        reason = "No case has a check, so there is nothing to judge. Add `expected`, `required` or another check."
        return Verdict(ours.name, "compare", "hold", (reason,), CompareEvidence(cases=0))
    settings, cases = context.settings, len(ours.planned)
    pairing = Pairing(ours, theirs, settings.confidence) if theirs else None
    smoke = pairing is not None and cases < settings.min_cases
    sides = [ours, theirs] if theirs else [ours]
    decisions = ([] if ours.stopped else _incomplete(sides, context)) or _rejections(ours, pairing, smoke, context)
    if not decisions and theirs and pairing:
        decisions = _doubts(ours, theirs, pairing, smoke, context) or [_by_difference(pairing, smoke, settings)]
    elif not decisions:
        decisions = _unreviewed(context) or [_alone(ours, settings)]
    reasons = [reason for _, reason in decisions]
    if smoke:
        advice = f"Use {settings.min_cases} or more."
        reasons.append(f"This is a smoke test: {cases} cases can show a gross fault only. {advice}")
    return Verdict(ours.name, "compare", decisions[0][0], tuple(reasons), _evidence(sides, pairing, smoke, settings))


def _evidence(sides: list[Side], pairing: Pairing | None, smoke: bool, settings: CompareSettings) -> CompareEvidence:
    ours, theirs = sides[0], sides[-1]
    silent = tuple(side.name for side in sides if side.missing.total() == side.total)
    evidence = CompareEvidence(len(ours.planned), ours.total, ours.passed.total(), ours.rate, silent)
    if not pairing:
        return evidence
    evidence = replace(evidence, baseline=theirs.name, baseline_pass_rate=theirs.rate, smoke_test=smoke)
    evidence = replace(evidence, wins=pairing.wins, losses=pairing.losses, margin=settings.margin_points / 100)
    return evidence if ours.stopped else replace(evidence, difference=pairing.mean, low=pairing.low, high=pairing.high)


def _incomplete(sides: Sequence[Side], context: CompareContext) -> list[Decision]:
    found: list[Decision] = []
    for side in sides:
        due, done = side.total, side.total - side.missing.total()
        if done < context.settings.min_completion * due - EPSILON:
            causes = ", ".join(f"{count} {reason}" for reason, count in side.missing.most_common())
            needed = f"{context.settings.min_completion:.0%}"
            found.append(("hold", f"{side.name} completed {done} of {due} trials ({causes}); {needed} are needed."))
        elif ungraded := [c for c in context.critical if side.graded(c) < side.planned[c]]:
            found.append(("hold", f"A critical case went ungraded on {side.name}: {_some(ungraded)}."))
    return found


def _rejections(ours: Side, pairing: Pairing | None, smoke: bool, context: CompareContext) -> list[Decision]:
    settings, reasons = context.settings, []
    if ours.stopped:
        reasons.append(f"Stopped early, with {ours.stopped} trials saved: it was already clearly worse on this suite.")
    elif pairing and not smoke and pairing.seen_high < -settings.margin_points / 100:
        reasons.append(f"It is {_span(pairing, settings)}: more than {settings.margin_points:g} points worse.")
    elif pairing and smoke and pairing.losses - pairing.wins >= settings.smoke_losses:
        reasons.append(f"It loses {pairing.losses} cases to the baseline and wins {pairing.wins}.")
    if failed := [case for case in context.critical if ours.failed[case]]:
        reasons.append(f"It fails a critical case: {_some(failed)}.")
    for mark, count in Counter(context.marks).items():
        if mark != "fine" and count >= settings.review_flags:
            reasons.append(f"Review marked {count} of {len(context.marks)} diffs as '{mark}'.")
    return [("reject", reason) for reason in reasons]


def _doubts(ours: Side, theirs: Side, pairing: Pairing, smoke: bool, context: CompareContext) -> list[Decision]:
    from scipy.special import bdtrc

    settings, reasons = context.settings, []
    if smoke and (lost := sum(d < -EPSILON for d in pairing.d)):
        reasons.append(f"It loses or leaves ungraded {lost} of the cases, and wins {pairing.wins}.")
    if max(ours.rate, theirs.rate) < settings.min_pass_rate - EPSILON:
        share = f"{settings.min_pass_rate:.0%}"
        reasons.append(f"Neither arm passes {share} of its trials, so the suite or its set-up tells nothing.")
    for reason, cases in sorted(ours.hard.items()):
        other = theirs.hard.get(reason, set())
        more, fewer = len(cases - other), len(other - cases)
        if more and bdtrc(more - 1, more + fewer, 0.5) <= settings.pattern_p:
            reasons.append(f"It hard-fails as '{reason}' on {len(cases)} cases; the baseline does on {len(other)}.")
    holds: list[Decision] = [("hold", reason) for reason in reasons]
    return holds + _unreviewed(context)


def _unreviewed(context: CompareContext) -> list[Decision]:
    if len(context.marks) >= context.to_review:
        return []
    left = context.to_review - len(context.marks)
    why = "Cases with no test of their own pass on any harmless edit."
    return [("hold", f"{why} Mark {left} diffs with `pitbird review`.")]


def _by_difference(pairing: Pairing, smoke: bool, settings: CompareSettings) -> Decision:
    margin, floor = settings.margin_points / 100, settings.worst_case_points / 100
    if smoke:
        return "promote", f"It loses no case to the baseline and wins {pairing.wins}."
    if pairing.mean >= -margin - EPSILON and pairing.low > -floor:
        bound = f"at most {-pairing.low * 100:.0f} points worse, with {settings.confidence:.0%} confidence"
        return "promote", f"It is {_span(pairing, settings)}. It is {bound if pairing.low < -0.005 else 'no worse'}."
    room = pairing.mean + floor if pairing.mean >= -margin - EPSILON else -margin - pairing.mean
    cases = len(pairing.d)
    needed = ceil(cases * ((pairing.high - pairing.low) / 2 / max(room, EPSILON)) ** 2) - cases
    more = f"About {max(needed, 5)} more cases would decide it."
    more = more if needed < 10_000 else "It is too near the margin for more cases to decide."
    return "hold", f"It is {_span(pairing, settings)}, which decides nothing. {more}"


def _alone(ours: Side, settings: CompareSettings) -> Decision:
    passed = f"With no baseline to compare with, it passes {ours.passed.total():,} of {ours.total:,}"
    if 1 - ours.rate > settings.single_max_failures + EPSILON:
        return "hold", f"{passed}; {1 - settings.single_max_failures:.0%} are needed."
    for reason, cases in sorted(ours.hard.items()):
        if len(cases) >= settings.single_pattern_cases:
            return "hold", f"{passed}, but hard-fails as '{reason}' on {len(cases)} cases."
    return "promote", f"{passed}."


def _span(pairing: Pairing, settings: CompareSettings) -> str:
    bounds = f"{settings.confidence:.0%} interval {pairing.low * 100:+.1f} to {pairing.high * 100:+.1f}"
    size = f"{abs(pairing.mean) * 100:.1f} points {'below' if pairing.mean < 0 else 'above'}"
    return f"{size if abs(pairing.mean) > EPSILON else 'level with'} the baseline ({bounds})"


def _some(names: Sequence[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
