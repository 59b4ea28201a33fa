"""Making other people's text safe to show."""

import re

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def plain(text: object) -> str:
    """Escape control characters, so that they are shown and not obeyed."""
    return CONTROLS.sub(lambda control: ascii(control[0])[1:-1], str(text).replace("\r\n", "\n"))


def brief(text: object, width: int) -> str:
    line = " ".join(plain(text or "").split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
