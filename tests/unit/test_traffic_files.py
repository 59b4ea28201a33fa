"""One conversation, as each API and each tracing tool records it."""

import csv
import json
from pathlib import Path

import pytest

from pitbird.tasks_lib.jobs.replay import read_traffic
from tests import apis
from tests.endpoint import TOOL, completion
from tests.helpers import write_cases

FUNCTION, ANSWER = TOOL["function"], completion(calls=[("refund", '{"order": 7}')])
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 6}'}}
FIRST, LAST = ({"role": "user", "content": f"Refund {n}"} for n in (6, 7))
SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [
    SYSTEM,
    FIRST,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "done"},
    LAST,
]
ITEMS = [
    FIRST,
    {"type": "function_call", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": "done"},
    LAST,
]
TURNS = [
    FIRST,
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "hm"},
            {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 6}},
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": "done"},
            {"type": "text", "text": "Refund 7"},
        ],
    },
]
FLAT, OWN = [{"type": "function", **FUNCTION}], [{"name": "refund", "input_schema": FUNCTION["parameters"]}]
RESPONSES = {"instructions": "Be brief.", "input": ITEMS, "tools": FLAT}
MESSAGES = {"system": [{"type": "text", "text": "Be brief."}], "messages": TURNS, "tools": OWN}
RESPONSE, MESSAGE = apis.whole("/responses", ANSWER), apis.whole("/messages", ANSWER)


def turn(role, **part):
    return {"role": role, "parts": [part]}


SPAN = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.input.messages": [
        turn("user", type="text", content="Refund 6"),
        turn("assistant", type="tool_call", id="c1", name="refund", arguments={"order": 6}),
        turn("tool", type="tool_call_response", id="c1", response="done"),
        turn("user", type="text", content="Refund 7"),
    ],
    "gen_ai.output.messages": [turn("assistant", type="tool_call", name="refund", arguments={"order": 7})],
    "gen_ai.tool.definitions": FLAT,
}
GENERATION = {
    "traceId": "t",
    "type": "GENERATION",
    "input": {"messages": CHAT, "tools": [TOOL]},
    "output": ANSWER["choices"][0]["message"],
    "modelParameters": {"temperature": 1, "max_tokens": "Infinity", "top_p": 1},
}


def as_text(row):
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in row.items()}


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": typed(inner)} for key, inner in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def otlp(*spans):
    listed = [{"attributes": typed(span)["kvlistValue"]["values"]} for span in ({"http.route": "/"}, *spans)]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def traffic(*rows):
    return read_traffic(Path(write_cases(rows)), ())


def the_one(read):
    (case,) = read.cases.values()
    assert not read.notes
    return list(case.messages), list(case.tools), case.options, json.loads(case.recorded.tool_calls[0].arguments)


@pytest.mark.parametrize(
    "rows",
    [
        [RESPONSES | {"response": RESPONSE}],
        [{"request": MESSAGES, "response": MESSAGE}],
        [
            {"custom_id": "1", "url": "/v1/responses", "body": RESPONSES},
            {"custom_id": "1", "response": {"body": RESPONSE}},
        ],
        [
            {"custom_id": "1", "params": MESSAGES},
            {"custom_id": "1", "result": {"type": "succeeded", "message": MESSAGE}},
        ],
        [
            {
                "call_type": "aresponses",
                "messages": ITEMS,
                "model_parameters": {"instructions": "Be brief.", "tools": FLAT},
                "response": RESPONSE,
            }
        ],
        [
            {
                "call_type": "anthropic_messages",
                "messages": [SYSTEM, *TURNS],
                "model_parameters": {"tools": OWN},
                "response": ANSWER,
            }
        ],
        [otlp(SPAN)],
        [otlp(as_text(SPAN))],
        [{"name": "chat m", "attributes": as_text(SPAN), "events": []}],
        [GENERATION, GENERATION | {"type": "SPAN"}],
        [{"data": [as_text(GENERATION)], "meta": {}}],
        [
            {
                "trace_id": "t",
                "type": "GENERATION",
                "input": {"input": [SYSTEM, *ITEMS], "tools": FLAT},
                "output": RESPONSE["output"][0],
            }
        ],
        [GENERATION | {"input": MESSAGES, "output": MESSAGE["content"]}],
    ],
)
def test_each_gives_the_same_request_and_reply(rows):
    assert the_one(traffic(*rows)) == (CHAT, [TOOL], {}, {"order": 7})


def test_langfuses_csv():
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([GENERATION, as_text(GENERATION).values()])
    assert the_one(read_traffic(Path("a.csv"), ())) == (CHAT, [TOOL], {}, {"order": 7})


def picture(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


NO_TOOLS = {name: value for name, value in SPAN.items() if "tool" not in name}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"messages": picture("data:image/png;base64,[base64_data truncated: 3KB]"), "response": ANSWER}, "truncated"),
        (GENERATION | {"input": picture("@@@langfuseMedia:type=image/png|id=1|source=bytes@@@")}, "media"),
        (GENERATION | {"input": '[{"role": "user", "cont'}, "no list of messages"),
        ({"call_type": "anthropic_messages", "messages": TURNS, "response": ANSWER}, "system prompt"),
        ({"call_type": "aembedding", "messages": [LAST], "response": {}}, "not a chat completion"),
        (RESPONSES | {"previous_response_id": "resp_1"}, "state"),
        (otlp({"gen_ai.operation.name": "chat"}), "capture"),
        (otlp(SPAN | {"gen_ai.input.messages": '[{"role": "us'}), "cut short"),
        (otlp(SPAN | {"gen_ai.output.type": "json"}), "schema"),
        (otlp(SPAN | {"gen_ai.input.messages": [turn("user", type="anthropic_image")]}), "not in the span"),
        (
            otlp(
                NO_TOOLS,
                NO_TOOLS | {"gen_ai.input.messages": SPAN["gen_ai.input.messages"][:1], "gen_ai.output.messages": []},
            ),
            "2 requests (100%): the log lacks its tools",
        ),
    ],
)
def test_what_is_not_whole_is_counted_out(row, words):
    read = traffic(row)
    assert not read.cases
    assert words in read.notes[0]


def test_a_span_keeps_the_order_of_its_tools_fields_and_needs_its_roles():
    (case,) = traffic(SPAN).cases.values()
    assert list(case.tools[0]["function"]) == list(FUNCTION)
    nameless = SPAN | {"gen_ai.input.messages": [{"parts": [{"type": "text", "content": "Hi"}]}]}
    assert list(traffic(nameless).unusable) == ["a message has no role"]
