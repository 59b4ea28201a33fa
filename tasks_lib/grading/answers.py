"""Whether a short answer is the right one, whatever its case, its punctuation and the spelling of its number."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

from pitbird.tasks_lib.grading.phrases import folded

MOST_WRAPPERS, LONGEST_NUMBER = 12, 200
FENCE = re.compile(r"\A\s*```[\w+-]*[ \t]*\n(.*)\n\s*```\s*\Z", re.DOTALL)
LEADING = re.compile(r"(?:#{1,6} |[*•] |[->] (?!\d)|\*\*+|`+|\.\.\.|[\"'¿¡「:,; ])*+")
TRAILING = "\"'`.,;:!?。、」 "
WRAPPED = re.compile(
    r"([*_]+|\$\$?)(?P<a>.+)\1|\\(?:boxed|text|textbf|mathbf)\{(?P<b>.+)\}|\\[(\[](?P<c>.+)\\[)\]]"
    r"|\((?P<d>[^(),]+)\)|\[(?P<e>[^\[\],]+)\]|(?P<f>\w)\)|(?P<g>.*[^*])\*\*"
)
BESIDE_A_SIGN = re.compile(r"(?<=[,:;=+*/^(\[{]) | (?=[,:;=+*/^)\]}])")
LATEX = re.compile(r"\\(?=[$%])|\\[,!]|\{(?=,\})|(?<=\{,)\}")
LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<before>[$€£¥₹]) ?)?(?P<minus>-?)(?:"
    r"(?P<point>(?:[1-9]\d{0,2}(?:[, _']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?P<power>e[-+]?\d{1,3})?"
    r"|(?P<comma>(?:[1-9]\d{0,2}(?:[. ]\d{3})+|\d+),\d+)|(?P<ratio>\d+/0*[1-9]\d*)) ?(?P<after>[%$€£¥₹]?)",
    re.ASCII,
)
UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
UNITS += " seventeen eighteen nineteen"
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORDS = {word: value for value, word in enumerate(UNITS.split())}
WORDS |= {
    f"{tens}-{unit}".removesuffix("-zero"): 10 * at + value
    for at, tens in enumerate(TENS.split(), 2)
    for value, unit in enumerate(UNITS.split()[:10])
}


class Number(NamedTuple):
    value: Fraction
    unit: str = ""


def bare(text: str) -> str:
    """Without the punctuation and Markdown around it. Signs that change a meaning, as in C++ or -5, stay."""
    text = folded(FENCE.sub(r"\1", text) if "```" in text else text).strip()
    for _ in range(0 if text.isalnum() else MOST_WRAPPERS):
        lead = LEADING.match(text)
        inner = text[lead.end() if lead else 0 :].rstrip(TRAILING)
        if inner.isalnum():
            return inner
        if len(inner) < 2000 and (wrapped := WRAPPED.fullmatch(inner)):
            inner = wrapped[wrapped.lastgroup or 0]
        if not inner.strip() or inner == text:
            break
        text = inner
    return text


def number_in(text: str) -> Number | None:
    """The number that a bare answer is."""
    if len(text) > LONGEST_NUMBER:
        return None
    if (word := WORDS.get(text.replace(" ", "-"))) is not None:
        return Number(Fraction(word))
    if len(text) == 1 and unicodedata.category(text) == "No":  # such as ½
        text = unicodedata.normalize("NFKC", text).replace("\u2044", "/")
    if not (found := NUMBER.fullmatch(LATEX_FRACTION.sub(r"\1/\2", LATEX.sub("", text)))):
        return None
    if found["point"]:
        digits = re.sub(r"[, _']", "", found["point"]) + (found["power"] or "")
    else:
        digits = found["ratio"] or re.sub(r"[. ]", "", found["comma"]).replace(",", ".")
    sign = -1 if "-" in found["sign"] + found["minus"] else 1
    return Number(sign * Fraction(digits), found["before"] or found["after"])


def wanted_number(target: str) -> Number | None:
    """A target with a leading zero is a code, such as 007."""
    return None if re.match(r"0\d", text := bare(target)) else number_in(text)


def is_right(answer: str, target: str, tolerance: Number | None = None) -> bool:
    given, right = bare(answer), bare(target)
    if given == right or BESIDE_A_SIGN.sub("", given) == BESIDE_A_SIGN.sub("", right):
        return True
    if not ((wanted := wanted_number(target)) and (number := number_in(given))):
        return False
    amount, unit = tolerance or Number(Fraction())
    allowed = amount * abs(wanted.value) / 100 if unit == "%" else amount
    return len({number.unit, wanted.unit} - {""}) < 2 and abs(number.value - wanted.value) <= allowed
