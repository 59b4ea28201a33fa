"""Setting a model's thinking apart from its answer, where the server has left the two in one text."""

import re

# Most models use a tag that is named for thinking, in one bracket or another.
NAME = r"(?:\w+[:|])?(?:think|thinking|thought|reasoning)(?:[:_]\w+)?"
TAG = re.compile(rf"\s*(<{NAME}>|\[THINK\]|◁think▷)")
CLOSING_TAG = re.compile(r"(?<![`'\"])(?:</(?:\w+[:|])?think(?:[:_]\w+)?>|\[/THINK\]|◁/think▷)")
MOST_BLOCKS = 8
ALWAYS_THINKING = ("<think>", "<thinking>", "<reasoning>")
# The others open and close with tokens of their own.
MARKERS = {
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|think|>": "<|begin|>assistant<|content|>",
    "<|content_thinking|>": "<|content_text|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
    "to=self<|message|>": "to=user<|message|>",
    "Here is my thought process:": "Here is my response:",
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",
}
OPENERS = (*MARKERS, "[THINK]", "◁think▷", "<|start|>assistant", "analysis")
UNFINISHED_TAG = re.compile(r"<[\w:|]{0,40}")
CLOSING_MARKER = re.compile("|".join(re.escape(closer) for closer in MARKERS.values() if not closer.startswith("Here")))
STRIPPED_CHANNELS = re.compile(r"analysis(.*?)assistantfinal", re.DOTALL)  # gpt-oss, with its special tokens removed
TOKEN = r"<\|(?:open|close)\|>\w+<\|sep\|>|<\|\w+\|>"
OPENING_TOKENS = re.compile(rf"\A(?:\s*(?:{TOKEN}))*\s*")
CLOSING_TOKENS = re.compile(rf"(?:(?:{TOKEN}|\[END FINAL RESPONSE\])\s*)+\Z")
ANSWER_TAG = re.compile(r"<(answer|response)>(.*)</\1>\s*", re.DOTALL)


def split_thinking(content: str, request: bytes = b"") -> tuple[str, str]:
    """The answer, and the thinking. A marker that the request itself mentions may belong to the answer."""
    if not (parts := _opened(content, request) or _opened_by_the_template(content, request)):
        return content, ""
    thinking, answer = parts
    for _ in range(MOST_BLOCKS):
        if more := _opened(answer, request):
            thinking, answer = f"{thinking}\n{more[0]}", more[1]
    answer = OPENING_TOKENS.sub("", answer, count=1)
    answer = answer[:-200] + CLOSING_TOKENS.sub("", answer[-200:])
    if (tagged := ANSWER_TAG.fullmatch(answer)) and f"<{tagged[1]}>".encode() not in request:
        answer = tagged[2].strip()
    return answer, thinking.strip()


def asks_for_thinking(request: bytes) -> bool:
    return any(tag.encode() in request for tag in ALWAYS_THINKING)


def may_open_thinking(start: str) -> bool:
    """Whether a reply that starts so opens with thinking, or still could."""
    text = start.lstrip()
    could = UNFINISHED_TAG.fullmatch(text) or any(opener.startswith(text) for opener in OPENERS)
    return bool(could or TAG.match(text) or text.startswith(OPENERS))


def _opened(content: str, request: bytes) -> tuple[str, str] | None:
    text = content.lstrip().removeprefix("<|start|>assistant")
    if channels := STRIPPED_CHANNELS.match(text):
        return channels[1], text[channels.end() :]
    tag = TAG.match(text)
    opener = tag[1] if tag else next(filter(text.startswith, MARKERS), None)
    if not opener or (opener not in ALWAYS_THINKING and opener.encode() in request):
        return None
    thinking, closed, answer = text.removeprefix(opener).partition(MARKERS.get(opener) or f"{opener[0]}/{opener[1:]}")
    return (thinking, answer) if closed or not opener.startswith("Here") else None


def _opened_by_the_template(content: str, request: bytes) -> tuple[str, str] | None:
    if not (closer := CLOSING_TAG.search(content) or CLOSING_MARKER.search(content)):
        return None
    thinking, answer = content[: closer.start()], content[closer.end() :]
    quoted = closer[0].encode() in request and not re.match(r"\s*\n|\s*\Z", answer)
    paired = closer[0].replace("/", "") in thinking
    return None if quoted or paired or "\n@@ " in thinking else (thinking, answer)
