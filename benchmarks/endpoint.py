"""A simulated endpoint that costs almost no CPU: instant, `spread` over 0.2 to 5 s, `limit RATE BURST`, or `tool`."""

import asyncio
import json
import random
import re
import sys
import time

MODE = sys.argv[1] if sys.argv[1:] else "instant"
CALL = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 1}'}}
MESSAGE = (
    {"role": "assistant", "content": None, "tool_calls": [CALL]}
    if MODE == "tool"
    else {"role": "assistant", "content": "ok"}
)
COMPLETION = {
    "id": "c1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "tool_calls" if MODE == "tool" else "stop"}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11},
}


def response(status, body, headers=""):
    text = json.dumps(body)
    return (
        f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{headers}Content-Length: {len(text)}\r\n\r\n{text}"
    ).encode()


OK = response("200 OK", COMPLETION)
LIMITED = response("429 Too Many Requests", {"error": {"message": "slow down"}}, "Retry-After: 1\r\n")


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
            self.answer(body)

    def answer(self, body):
        if MODE == "spread":
            asyncio.get_running_loop().call_later(
                latency(int(re.search(rb"ok (\d+)", body)[1])), self.transport.write, OK
            )
        elif MODE == "limit":
            rate, burst, now = float(sys.argv[2]), float(sys.argv[3]), time.monotonic()
            tokens = min(burst, Connection.tokens + (now - Connection.counted) * rate)
            Connection.tokens, Connection.counted = tokens - (tokens >= 1), now
            self.transport.write(OK if tokens >= 1 else LIMITED)
        else:
            self.transport.write(OK)


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
