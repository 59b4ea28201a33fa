"""Noticing that an endpoint has a new model."""

import asyncio
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.arms.endpoint import TooLargeError
from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.files import slug, write_whole
from pitbird.tasks_lib.project import make_home
from pitbird.tasks_lib.records import Json, digest


async def _model_ids(arm: Arm) -> list[str]:
    import openai

    from pitbird.tasks_lib.arms.sdk import sdk_client

    try:
        async with asyncio.timeout(60), sdk_client(arm) as client:
            return sorted({str(model.id) for model in (await client.models.list()).data})
    except (openai.OpenAIError, TooLargeError, TimeoutError, TypeError, AttributeError) as error:
        cause = getattr(error, "status_code", type(error).__name__)  # the body may echo the key
        raise PitbirdError(
            f"{arm.base_url}/models", f"no list of models came ({cause})", "Check the arm's URL and key."
        ) from None


def launches(config: Config, name: str) -> Iterator[Json]:
    """Parameters for `new-model`. An id is recorded once the caller has dealt with it.

    The first look only records what is there. Ids past the day's allowance wait for tomorrow.
    """
    settings = config.watch[name]
    arm = resolve_arm(settings.arm, config.arms[settings.arm], config)
    listed = asyncio.run(_model_ids(arm))
    path = make_home(config.root) / "watch" / f"{slug(name)}-{digest(arm.base_url)[:6]}.json"
    seen: dict[str, str | None] = json.loads(path.read_text()) if path.exists() else dict.fromkeys(listed)
    today = datetime.now(UTC).date().isoformat()
    for model in listed:
        if model not in seen and not fnmatchcase(model, settings.pattern):
            seen[model] = None
        elif model not in seen and list(seen.values()).count(today) < settings.max_per_day:
            yield {
                "model": model,
                "suite": settings.suite,
                "base_url": arm.base_url,
                "budget": settings.budget_usd,
                "budget_tokens": settings.budget_tokens,
            }
            seen[model] = today
            write_whole(path, json.dumps(seen).encode())
    if seen:
        write_whole(path, json.dumps(seen).encode())
