"""Finding a phrase in a reply, whatever its letter case, typography and emphasis."""

import re
import unicodedata

STYLED = (*range(0xFF01, 0xFF5F), *range(0x1D400, 0x1D800), ord("…"))  # full-width, bold and italic letters
PLAIN = {"‘’‚‛ʼ′": "'", "“”„‟«»″": '"', "‐‑‒–—―−": "-", "\u00ad\u200b\u200c\u200d\u2060\ufeff": ""}
TYPOGRAPHY = {code: unicodedata.normalize("NFKC", chr(code)) for code in STYLED}
TYPOGRAPHY |= {ord(mark): plain for marks, plain in PLAIN.items() for mark in marks}

SPACES = re.compile(r"\s{2,}|[^\S ]")
MARKS = re.compile(r"[*_`~\\<]")
TAGS = r"</?(?:b|i|u|em|strong|code|mark)>"
EMPHASIS = re.compile(rf"{TAGS}|`+|~~|\\(?=[^\w\s]|_)|(?<![\w\\])[*_]++|(?>[*_]+)(?![^\W_])|(?<!\d)\*\*+|\*\*+(?!\d)")
ANY_EMPHASIS = re.compile(rf"{TAGS}|[*_`~\\]")
GROUPING = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
STARTS_INSIDE_A_NUMBER = re.compile(r"(?<=[\d\s]\.)|(?<=^[-.])|(?<=[^\w)\]%-]-)|(?<=\d,)(?=\d{3}(?!\d))")
AFTER_DIGITS = re.compile(r"\d|\.0*+\.?\d|,\d{3}(?!\d)|k\b")
AFTER_DECIMALS = re.compile(r"0*+\.?\d")
DECIMALS = re.compile(r"\.\d+\Z")
# Scripts that put spaces between words, and no prefixes on them.
SPACED = re.compile(r"[\u0300-\u036f\u0900-\u0dff]|(?=[\x00-\u058f\u1e00-\u1fff])[^\W_]")


def folded(text: str) -> str:
    """In lower case, with plain quotes and dashes, and one space for any white space."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(TYPOGRAPHY))
    return text.casefold() if text.isalnum() else SPACES.sub(" ", text.casefold())


def _ungrouped(text: str) -> str:
    return GROUPING.sub(lambda number: number[0].replace(",", ""), text) if "," in text else text


class Phrases:
    """The phrases of one text."""

    def __init__(self, text: str) -> None:
        self.written = folded(text)
        self.has_marks = bool(MARKS.search(self.written))
        self.plain = _ungrouped(SPACES.sub(" ", EMPHASIS.sub("", self.written)) if self.has_marks else self.written)

    def has_anywhere(self, phrase: str) -> bool:
        wanted = folded(phrase)
        if wanted in self.written or _ungrouped(wanted) in self.plain:
            return True
        return self.has_marks and wanted in ANY_EMPHASIS.sub("", self.written)

    def has(self, phrase: str) -> bool:
        """Whether it is there from the start of a word, and with whole numbers at its ends."""
        wanted = folded(phrase)
        is_literal = bool(MARKS.search(wanted))  # such as `SELECT *`
        return _is_in(_ungrouped(wanted), self.plain) or (is_literal and _is_in(wanted, self.written))


def _is_in(phrase: str, text: str) -> bool:
    at = -1
    while (at := text.find(phrase, at + 1)) >= 0:
        if _starts_well(text, at) and _ends_well(phrase, text, at + len(phrase)):
            return True
    return False


def _starts_well(text: str, at: int) -> bool:
    if at and SPACED.match(text, at) and SPACED.match(text, at - 1):
        return False
    return not (text[at].isdigit() and STARTS_INSIDE_A_NUMBER.match(text, at))


def _ends_well(phrase: str, text: str, end: int) -> bool:
    """Zeros after the decimal point make no other number."""
    more = AFTER_DECIMALS if DECIMALS.search(phrase) else AFTER_DIGITS
    return not (phrase[-1].isdigit() and more.match(text, end))
