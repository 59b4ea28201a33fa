"""Setting a model's thinking apart from its answer."""

import pytest

from pitbird.tasks_lib.arms.wire.thinking import split_thinking


@pytest.mark.parametrize(
    "content",
    [
        "<think>hm</think>ok",
        "hm</think>ok",
        "<think>hm</think>\n<think>and</think>ok",
        "[THINK]hm[/THINK]ok",
        "◁think▷hm◁/think▷ok",
        "<thought>hm</thought>\nok",
        "<seed:think>hm</seed:think>ok",
        "<mm:think>hm</mm:think>ok",
        "hm</think:opensource>ok",
        "<ifm|think_fast>hm</ifm|think_fast>ok",
        "<think>\nhm\n</think>\n<answer>\nok\n</answer>",
        "<|channel>thought\nhm<channel|>ok",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>ok<|return|>",
        "analysishmassistantfinalok",
        "hm<|END_THINKING|><|START_TEXT|>ok<|END_TEXT|>",
        "hm<|close|>think<|sep|><|open|>response<|sep|>ok<|close|>response<|sep|><|close|>message<|sep|>",
        "Here is my thought process: hm Here is my response: ok",
        "Here are my reasoning steps:\nhm\n[BEGIN FINAL RESPONSE]\nok\n[END FINAL RESPONSE]",
    ],
)
def test_thinking_is_set_apart(content):
    answer, thinking = split_thinking(content)
    assert (answer.strip(), thinking[:2]) == ("ok", "hm")


@pytest.mark.parametrize(
    ("content", "request_"),
    [
        ("Strip the `</think>` tag.", ""),
        ("Use <think>a</think> here", ""),
        ("<thought>a</thought> b", "Reply as <thought>"),
        ("It ends at </think> always", "What is </think>?"),
        ("--- a\n+++ b\n@@ -1 +1 @@\n+x = </think>\n", ""),
        ("analysis of the data", ""),
    ],
)
def test_an_answer_that_speaks_of_such_tags_is_left_whole(content, request_):
    assert split_thinking(content, request_.encode()) == (content, "")
