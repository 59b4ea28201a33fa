"""What each error of a vendor or a server is taken to mean."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.arms import failures
from pitbird.tasks_lib.arms.responses import SentRequest, read_response
from pitbird.tasks_lib.arms.wire import chat
from pitbird.tasks_lib.arms.wire.errors import retry_after
from tests.endpoint import completion
from tests.helpers import make_arm
from tests.vendors import BAD, ERRORS, MALFORMED, QUOTA, WAIT, google, quota_of, usual

ARM = make_arm(name="m", model="m", base_url="http://127.0.0.1:1")


def meaning(status, body, headers=None, request=b""):
    content = body if isinstance(body, str) else json.dumps(body)
    attempt, _ = read_response(ARM, chat, SentRequest({}, request), status, headers or {}, content.encode())
    return f"model {attempt.reply.finish}" if attempt.reply else f"{attempt.failure.then} {attempt.failure.reason}"


@pytest.mark.parametrize("vendor", ERRORS)
def test_each_documented_error(vendor):
    rows = ERRORS[vendor]
    assert [(status, body, meaning(status, body)) for status, body, _ in rows] == rows


@pytest.mark.parametrize(
    ("status", "wait", "expected"),
    [
        (402, "120", WAIT),
        (429, "120", WAIT),
        (429, "86400", QUOTA),
        (402, "86400", QUOTA),
        (503, "86400", "stop_arm outage"),
    ],
)
def test_a_short_wait_is_waited_out_and_a_long_one_stops_the_arm(status, wait, expected):
    assert meaning(status, usual(), {"retry-after": wait}) == expected


def test_waits():
    assert [retry_after({"retry-after": text}) for text in ("2", "nan", "soon", "-1")] == [2, None, None, None]
    body = json.dumps(google("RESOURCE_EXHAUSTED", "later", *quota_of("Minute"))).encode()
    assert read_response(ARM, chat, SentRequest({}), 429, {}, body)[0].failure.wait == 7


def test_a_gateways_limit_is_named():
    page = b"<html><head><title>413 Request Entity Too Large</title></head></html>"
    detail = read_response(ARM, chat, SentRequest({}), 413, {}, page)[0].failure.detail
    assert "Entity Too Large (a gateway or the API limits the size of a request" in detail


LOADED = ["invalid api key", "out of credits", "prompt is too long", "rate limit", "unknown model", "content policy"]


@pytest.mark.parametrize("words", LOADED)
def test_words_of_the_prompt_or_of_the_model_steer_nothing(words):
    assert meaning(400, usual(f"1 validation error for input {words!r}"), request=words.encode()) == BAD
    assert meaning(400, usual(code="tool_use_failed", failed_generation=words)) == MALFORMED
    assert meaning(200, completion(words, "error")) == "retry bad_response"


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from([*LOADED, "\ud83d", "context_length_exceeded"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["error", "message", "code", "detail", "loc", "metadata", "raw", "choices", "usage", "content"]
            ),
            inner,
            max_size=4,
        )
    ),
)


@given(st.sampled_from([200, 301, 400, 401, 402, 403, 404, 413, 422, 429, 500, 503]), ANY_JSON)
def test_any_body_is_read_and_only_a_complaint_about_the_request_can_blame_the_model(status, body):
    found = meaning(status, body)
    assert status in (200, 400, 403, 413, 422) or not found.startswith("model")
    assert status < 500 or found.split()[1] not in failures.SET_UP_FAULTS
