"""What one response to an agent says of its cost and of errors, in Anthropic's or OpenAI's format, streamed or not."""

from pitbird.tasks_lib.arms.wire.chat import broke_off
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_object

ABOUT = ("model", "service_tier")


def read_events(body: bytes) -> tuple[Json, bytes | None]:
    """The model, the tier and the usage, as an unstreamed response has them; and the event that is an error."""
    whole: Json = {}
    usage: Json = {}
    error = None
    for data in (body, *(line[5:] for line in body.split(b"\n") if line.startswith(b"data:"))):
        event = as_object(data)
        for part in (event, as_dict(event.get("message")), as_dict(event.get("response"))):
            whole |= {name: part[name] for name in ABOUT if part.get(name)}
            usage |= {name: count for name, count in as_dict(part.get("usage")).items() if count or name not in usage}
            if broke_off(part) or part.get("type") == "error":
                error = data
    return whole | {"usage": usage}, error
