"""Reading a response as it arrives, whether or not it is a stream of events."""

import json
import time
from collections.abc import Iterable

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_object

MAX_RESPONSE_BYTES = 16 << 20
PART_BYTES = 256  # what a tool call or a block counts for, beside its text
FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
BEFORE_THE_BODY = b"\xef\xbb\xbf \t\r\n"
DONE = "[DONE]"


class TooLargeError(Exception):
    pass


class Joiner:
    """Joins a stream's events into the response that an unstreamed call would get."""

    def __init__(self) -> None:
        self.text = bytearray()  # of the answer
        self.size = 0  # of all that the model has written
        self.calls_a_tool = self.ended = False
        self.error: Json | None = None

    def add(self, event: Json) -> None:
        raise NotImplementedError

    def response(self) -> Json:
        raise NotImplementedError

    def grow(self, buffer: bytearray, piece: object) -> None:
        if piece and isinstance(piece, str):
            buffer += (data := piece.encode(errors="surrogatepass"))  # an emoji may be split over two events
            self.size += len(data)


def joined(buffer: bytearray) -> str:
    return buffer.decode(errors="surrogatepass")


class Incoming:
    """One response. Its first bytes say whether it is a stream, as servers mislabel both kinds."""

    def __init__(self, joiner: Joiner) -> None:
        self.joiner, self.pending, self.started = joiner, bytearray(), time.perf_counter()
        self.is_stream: bool | None = None
        self.first_token_seconds: float | None = None
        self.last_events = b""  # those with no blank line after them

    def feed(self, chunk: bytes) -> bytes:
        """Take in a chunk, and return the whole events that it completes."""
        searched = max(len(self.pending) - 3, 0)
        self.pending += chunk
        if len(self.pending) + self.joiner.size > MAX_RESPONSE_BYTES:
            raise TooLargeError
        if self.is_stream is None and len(start := self.pending[:4096].lstrip(BEFORE_THE_BODY)) > 5:
            self.is_stream, searched = start.startswith(FIELDS), 0
        if not self.is_stream:
            return b""
        ends = (at + len(blank) for blank in (b"\n\n", b"\n\r\n") if (at := self.pending.rfind(blank, searched)) >= 0)
        return self._take(max(ends, default=0))

    def _take(self, length: int) -> bytes:
        events, joiner = bytes(self.pending[:length]), self.joiner
        del self.pending[:length]
        for line in events.lstrip(BEFORE_THE_BODY).splitlines():
            field, _, data = line.partition(b":")
            if field == b"error":  # llama.cpp
                joiner.error = {"error": as_object(data)}
            elif field == b"data" and (event := as_object(data.decode(errors="replace"))):
                if event.get("error") or event.get("type") == "error":
                    joiner.error = event
                else:
                    joiner.add(event)
            elif field == b"data" and data.strip() == DONE.encode():
                joiner.add({DONE: True})
        if joiner.size and self.first_token_seconds is None:
            self.first_token_seconds = time.perf_counter() - self.started
        return events

    def body(self) -> bytes | None:
        """The response as an unstreamed call would get it. None if the stream stopped before its end."""
        if not self.is_stream:
            return bytes(self.pending)
        joiner = self.joiner
        self.last_events += self._take(len(self.pending))
        return json.dumps(joiner.error or joiner.response()).encode() if joiner.error or joiner.ended else None


def as_stream(events: Iterable[Json | str]) -> bytes:
    def written(event: Json | str) -> str:
        if isinstance(event, str):
            return f"data: {event}\n\n"
        return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"

    return "".join(map(written, events)).encode()
