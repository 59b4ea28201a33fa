"""Noticing that a server cut a prompt to fit its context window, which Ollama does without an error."""

import re

from pitbird.tasks_lib.model import Failure, Json, Reason, Reply
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_text

SMALLEST_WINDOW = 512
MOST_CHARS_A_TOKEN = 7  # less white space
OLLAMA = "fp_ollama"
# Tokenizers split text into about these pieces first. They make 1.0 to 1.3 tokens of each; of minified code, 0.75.
PIECE = re.compile(r"[\u2e80-\ud7ff]{1,2}|[^\W\d_\u2e80-\ud7ff]{1,12}|\d{1,3}|[^\w\s]{1,12}")
FIX = "Give the server a larger context window (for Ollama, OLLAMA_CONTEXT_LENGTH), then `pitbird resume`"


class CutPrompts:
    """Detects a cut by an endpoint's counts of input tokens: too few for the text, or stuck at a window's size."""

    def __init__(self) -> None:
        self._sizes: dict[int, tuple[int, int]] = {}  # the smallest and largest request that got each such count

    def failure(self, request: Json, size: int, tokens: int, reply: Reply) -> Failure | None:
        """The failure, if the prompt was cut. `size` is that of the request, in bytes."""
        ollama = reply.fingerprint == OLLAMA
        # A whole window or half of one, give or take a few tokens.
        window = tokens >= SMALLEST_WINDOW - 1 and (tokens + 1) % SMALLEST_WINDOW <= 4
        if size < tokens * (2 if window else 4) or not (window or ollama or tokens >= 2 * SMALLEST_WINDOW):
            return None
        if not (window and self._is_stuck(size, tokens, ollama)) and tokens >= _fewest_tokens(request, window):
            return None
        return Failure(Reason.PROMPT_CUT, f"the server cut the prompt to {tokens:,} tokens. {FIX}", "give_up")

    def _is_stuck(self, size: int, tokens: int, ollama: bool) -> bool:
        smallest, largest = self._sizes.get(tokens, (size, size))
        smallest, largest = self._sizes[tokens] = min(smallest, size), max(largest, size)
        usual_window = tokens > 2000 and ((tokens + 1) // SMALLEST_WINDOW).bit_count() == 1
        return usual_window and (ollama or largest > 1.05 * smallest)


def _fewest_tokens(request: Json, window: bool) -> float:
    """The fewest tokens that the prompt could be, less earlier thinking, which chat templates drop."""
    contents = [as_dict(message).get("content") for message in as_list(request.get("messages") or request.get("input"))]
    parts = [as_dict(part).get("text") for content in contents for part in as_list(content)]
    pieces = [piece for text in (*contents, *parts) for piece in PIECE.findall(as_text(text).rpartition("</think>")[2])]
    return max(0.9 * len(pieces), sum(map(len, pieces)) / MOST_CHARS_A_TOKEN) if window else 0.5 * len(pieces)
