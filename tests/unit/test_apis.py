"""Converting between the three APIs, and joining their streams."""

import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from pitbird.tasks_lib.arms.wire import chat, messages, responses
from pitbird.tasks_lib.arms.wire.apis import APIS
from pitbird.tasks_lib.arms.wire.stream import Incoming, TooLargeError, as_stream
from pitbird.tasks_lib.arms.wire.usage import read_usage
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import ToolCall, Usage
from tests import apis
from tests.endpoint import TOOL, completion, event

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALLS = [
    {"id": f"c{n}", "type": "function", "function": {"name": "refund", "arguments": f'{{"order": {n}}}'}}
    for n in (1, 2)
]
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
REQUEST = {
    "model": "m",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "This?"}, PICTURE]},
        {"role": "assistant", "content": "Refunding.", "tool_calls": CALLS},
        *({"role": "tool", "tool_call_id": call["id"], "content": "done"} for call in CALLS),
        {"role": "user", "content": "Again"},
    ],
    "tools": [TOOL | {"function": TOOL["function"] | {"strict": False}}],
    "tool_choice": {"type": "function", "function": {"name": "refund"}},
    "parallel_tool_calls": False,
    "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}},
    "reasoning_effort": "low",
    "max_tokens": 50,
}


def read(api, stream, size=7):
    incoming = Incoming(api.joiner())
    for at in range(0, len(stream), size):
        incoming.feed(stream[at : at + size])
    body = incoming.body()
    return body and chat.read_reply(api.as_chat_completion(json.loads(body)))


def chunks(*deltas):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    return b"".join(event({"choices": [choice]}) for choice in choices)


@pytest.mark.parametrize(
    ("api", "declared"), [(responses, ResponseCreateParamsNonStreaming), (messages, MessageCreateParamsNonStreaming)]
)
def test_a_request_fits_the_vendors_own_types_and_comes_back_the_same(api, declared):
    sent = api.from_chat(REQUEST)
    assert sent.keys() <= declared.__required_keys__ | declared.__optional_keys__
    adapter = TypeAdapter(declared)
    for value in adapter.validate_python(sent).values():
        assert not hasattr(value, "__next__") or list(value)  # a list is checked as it is read
    back = api.to_chat(sent)
    assert {name: back[name] for name in REQUEST} == REQUEST


def test_what_messages_lacks_has_a_stand_in():
    custom = {"type": "custom", "custom": {"name": "sql"}}
    loose = {"type": "json_schema", "json_schema": {"schema": {"type": "object", "properties": {}}}}
    sent = messages.from_chat({"messages": [], "tools": [custom], "stop": "X", "response_format": loose})
    assert sent["tools"][0]["input_schema"]["required"] == ["input"]
    assert (sent["stop_sequences"], sent["output_config"]["format"]["schema"]["additionalProperties"]) == (["X"], False)
    assert "JSON" in messages.from_chat({"messages": [], "response_format": {"type": "json_object"}})["system"]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (responses, {"input": "a", "previous_response_id": "resp_1"}),
        (responses, {"input": "a", "conversation": "conv_1"}),
        (responses, {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        (responses, {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}),
        (responses, {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}),
        (responses, {"input": "a", "tools": [{"type": "mcp"}]}),
        (messages, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        (messages, {"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "file"}}]}]}),
        (chat, {"n": 2}),
    ],
)
def test_a_request_that_only_its_provider_could_answer_is_known(api, body):
    with pytest.raises(UnusableError):
        api.to_chat(body)


@given(
    st.sampled_from(list(APIS.values())),
    st.text("a é😀\n\r:\u2028", min_size=1, max_size=8),
    st.lists(st.dictionaries(st.sampled_from("xy"), st.text("}é", max_size=2)), max_size=3),
    st.sampled_from(["stop", "length"]),
    st.integers(1, 300),
    st.sampled_from([b"\n", b"\r\n"]),
)
def test_a_stream_gives_the_reply_that_a_whole_response_does(api, text, arguments, finish, size, newline):
    answer = completion(
        text, finish, calls=[("f", json.dumps(one, ensure_ascii=False)) for one in arguments], reasoning_content="hm"
    )
    whole, items = apis.whole(api.PATH, answer), apis.streamed(api.PATH, answer, {})
    stream = b": hello\n\n" + b"".join(map(event, items))
    expected = chat.read_reply(api.as_chat_completion(whole))
    assert (expected.text, expected.finish, len(expected.tool_calls)) == (text, finish, len(arguments))
    assert read(api, stream.replace(b"\n", newline), size) == expected
    assert read(api, as_stream(api.events(whole, {})), size) == expected
    assert read(api, json.dumps(whole).encode(), size) == expected
    assert read(api, b"".join(map(event, items[:-2])), size) is None


def call(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"arguments": arguments} | ({"name": name} if name else {}), **fields}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [call('{"a":1}', "f", index=0, id="1"), call('{"a":2}', "f", index=0, id="2")],
        [call('{"a":1}', "f"), call('{"a":2}', "f")],
        [call('{"a":1}', "f", index=0, id=""), call({"a": 2}, "f", index=0, id="")],
        [call("", "f", id="1"), call('{"a":1}'), call("", "f", id="2"), call('{"a":'), call("2}")],
        [call('{"a"', "f", index=0), call(":1}", "f", index=0), call("", "f", index=0), call('{"a":2}', "f", index=1)],
        [call('{"a"', "f", index=0), call('{"a"', "f", index=1), call(":1}", index=0), call(":2}", index=1)],
        [call('{"a"', "f", id="1"), call('{"a"', "f", id="2"), call(":1}", id="1"), call(":2}", id="2")],
        [call('{"a"', "f", index=0, id="1"), call(":1}", index=0, id="x"), call('{"a":2}', "f", index=1, id="2")],
    ],
)
def test_parallel_calls_are_told_apart_whatever_their_indexes(deltas):
    calls = read(chat, chunks(*deltas)).tool_calls
    assert [(one.name, json.loads(one.arguments)) for one in calls] == [("f", {"a": 1}), ("f", {"a": 2})]


def test_other_forms_of_a_delta():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    reply = read(
        chat, chunks({"content": [thought]}, {"content": [{"type": "text", "text": "\ud83d"}]}, {"content": "\ude00"})
    )
    assert (reply.text, reply.reasoning, reply.leaks_thinking) == ("😀", "hm", False)
    pieces = (
        {"tool_calls": [{"index": 0, "custom": piece}]} for piece in ({"name": "sql", "input": "SEL"}, {"input": "ECT"})
    )
    assert read(chat, chunks(*pieces)).tool_calls == (ToolCall("sql", '{"input": "SELECT"}'),)


def test_each_apis_cached_and_reasoning_tokens_are_counted_once():
    theirs = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5, "output_tokens": 1}
    incoming = Incoming(messages.joiner())
    incoming.feed(event({"type": "message_start", "message": {"usage": theirs}}))
    incoming.feed(
        event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 30}})
    )
    details = {
        "input_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 5},
        "output_tokens_details": {"reasoning_tokens": 20},
    }
    assert read_usage(json.loads(incoming.body())["usage"]) == Usage(100, 30, 90, 5)
    assert read_usage({"input_tokens": 100, "output_tokens": 30, "total_tokens": 130} | details) == Usage(
        100, 30, 90, 5
    )


def test_the_limit_is_on_what_the_model_wrote_and_not_on_its_events():
    incoming = Incoming(chat.joiner())
    for _ in range(20):
        incoming.feed(event({"choices": [{"delta": {"content": "a"}}], "obfuscation": "x" * (1 << 20)}))
    with pytest.raises(TooLargeError):
        [incoming.feed(event({"choices": [{"delta": {"content": "x" * (1 << 20)}}]})) for _ in range(20)]


WORDS = [
    "type",
    "role",
    "content",
    "messages",
    "input",
    "output",
    "tools",
    "tool_calls",
    "function",
    "custom",
    "name",
    "text",
    "delta",
    "choices",
    "index",
    "item",
    "response",
    "usage",
    "source",
    "image_url",
    "tool_choice",
    "message",
    "function_call",
    "tool_use",
    "tool_result",
    "content_block",
    "content_block_start",
    "content_block_delta",
    "message_delta",
    "response.completed",
    "system",
    "user",
    "assistant",
    "tool",
    "reasoning",
    "thinking",
    "format",
]
JUNK = st.dictionaries(
    st.sampled_from(WORDS),
    st.recursive(
        st.sampled_from([None, 1, True, *WORDS]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS[:20]), inner, max_size=4),
        max_leaves=8,
    ),
    max_size=5,
)


@given(st.sampled_from(list(APIS.values())), JUNK)
def test_any_json_is_read_or_refused(api, junk):
    assert read(api, event(junk), 999) is None or "choices" in junk or "type" in junk
    assert isinstance(api.as_chat_completion(junk), dict)
    try:
        assert chat.request_case(api.to_chat(junk)).messages
    except UnusableError as error:
        assert str(error).startswith("it")  # noqa: PT017
