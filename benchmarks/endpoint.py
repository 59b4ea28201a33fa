"""A simulated endpoint that costs almost no CPU: instant, `spread` over 0.2 to 5 s, `limit RATE BURST`, or `chat`.

With `wordy`, an instant reply is 4 KB.
In `chat`, a call gets a tool call and a stream gets 20 words: at once or, if the prompt says `paced`, with a pause of
5 ms after the first. With `long` it gets 600 words over 30 s.
"""

import asyncio
import json
import random
import re
import sys
import time
from functools import cache

from tests import apis
from tests.endpoint import completion, event

MODE = sys.argv[1] if sys.argv[1:] else "instant"


def response(status, body, headers=""):
    text = json.dumps(body)
    return (
        f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{headers}Content-Length: {len(text)}\r\n\r\n{text}"
    ).encode()


TEXT = "ok" + "".join(f" word{number}" for number in range(520)) * (MODE == "wordy")
OK = response("200 OK", completion(TEXT, usage=(10, 1)))
CALL = response("200 OK", completion(calls=[("refund", '{"order": 1}')]))
USAGE = {"stream_options": {"include_usage": True}}
WORDS = [b" word%d" % number for number in range(600)]
LIMITED = response("429 Too Many Requests", {"error": {"message": "slow down"}}, "Retry-After: 1\r\n")


@cache
def stream(path, *words):
    """In parts, each of which ends with a word's event, or with the stream."""
    items = apis.streamed(path, completion("#", usage=(10, len(words))), USAGE)
    parts = [b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"]
    for item in [*map(event, items), *[b"data: [DONE]\n\n"] * ("chat" in path), b""]:
        is_word = b'"#"' in item and b"delta" in item
        for data in (item.replace(b"#", word) for word in (words if is_word else [b"".join(words)])):
            parts[-1] += b"%x\r\n%b\r\n" % (len(data), data)
            parts += [b""] * is_word
    return parts


def latency(number):
    return random.Random(number).uniform(0.2, 5)


class Connection(asyncio.Protocol):
    tokens, counted = float("inf"), 0.0

    def connection_made(self, transport):
        self.transport, self.data = transport, b""

    def data_received(self, data):
        self.data += data
        head, found, body = self.data.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if found and len(body) >= (int(length[1]) if length else 0):
            self.data = b""
            self.answer(head.split()[1].decode(), body)

    def chat(self, path, body):
        is_long = b'"long ' in body
        parts = stream(path, *WORDS[: 600 if is_long else 20])
        if is_long:
            self.send(parts, 0, 0.05)
        else:
            self.send([parts[0], b"".join(parts[1:])] if b'"paced' in body else [b"".join(parts)], 0, 0.005)

    def send(self, parts, at, pause):
        if not self.transport.is_closing():
            self.transport.write(parts[at])
            if at + 1 < len(parts):
                asyncio.get_running_loop().call_later(pause, self.send, parts, at + 1, pause)

    def answer(self, path, body):
        streams = re.search(rb'"stream": ?true', body)
        ok = b"".join(stream(path, TEXT.encode())) if streams else OK
        if MODE == "chat":
            self.chat(path, body) if streams else self.transport.write(CALL)
        elif MODE == "spread":
            asyncio.get_running_loop().call_later(
                latency(int(re.search(rb"ok (\d+)", body)[1])), self.transport.write, ok
            )
        elif MODE == "limit":
            rate, burst, now = float(sys.argv[2]), float(sys.argv[3]), time.monotonic()
            tokens = min(burst, Connection.tokens + (now - Connection.counted) * rate)
            Connection.tokens, Connection.counted = tokens - (tokens >= 1), now
            self.transport.write(ok if tokens >= 1 else LIMITED)
        else:
            self.transport.write(ok)


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
