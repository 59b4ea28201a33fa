"""Noticing that an endpoint has a new model."""

import asyncio
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from pitbird.tasks_lib.arms.keys import serves_chat
from pitbird.tasks_lib.arms.model_lists import model_ids
from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.config.project import make_home, slug
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import Json, PitbirdError, digest
from pitbird.tasks_lib.system.files import write_atomically


def launches(config: Config, name: str) -> Iterator[Json]:
    """Yield the parameters of `new-model` for each launch. An id is recorded once the caller has dealt with it.

    The first look only records what is there. Ids past the day's allowance wait for tomorrow.
    """
    settings = config.watch[name]
    arm = resolve_arm(settings.arm, config.arms[settings.arm], config)
    listed = asyncio.run(model_ids(arm))
    path = make_home(config.root) / "watch" / f"{slug(name)}-{digest(arm.base_url)[:6]}.json"
    try:
        seen: dict[str, str | None] = json.loads(path.read_text()) if path.exists() else dict.fromkeys(listed)
    except ValueError:
        fix = "Remove it; the next look then records what is there."
        raise PitbirdError(path, "the file is damaged", fix) from None
    today = datetime.now(UTC).date().isoformat()
    for listed_id in (listed_id for listed_id in listed if listed_id not in seen):
        model = listed_id.removeprefix("models/")  # Gemini lists it with this, and takes it without
        if not (fnmatchcase(model, settings.pattern) or fnmatchcase(listed_id, settings.pattern)):
            seen[listed_id] = None
        elif list(seen.values()).count(today) < settings.max_per_day:
            endpoint = {"base_url": arm.base_url} if serves_chat(arm) else {}
            budget = {"budget": settings.budget_usd, "budget_tokens": settings.budget_tokens}
            yield {"model": model, "suite": settings.suite} | endpoint | budget
            seen[listed_id] = today
            write_atomically(path, json.dumps(seen).encode())
    write_atomically(path, json.dumps(seen).encode())
