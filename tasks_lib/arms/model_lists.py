"""The ids in an endpoint's list of models, in each form that vendors give it."""

import asyncio

import openai

from pitbird.tasks_lib.arms.credentials import api_key
from pitbird.tasks_lib.arms.endpoint import TooLargeError
from pitbird.tasks_lib.arms.keys import serves_chat
from pitbird.tasks_lib.arms.sdk import ArmClient
from pitbird.tasks_lib.model import Arm, PitbirdError
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json, as_list, as_text

SECONDS, MOST_PAGES = 60, 200
VERSION = {"anthropic-version": "2023-06-01"}  # Anthropic requires it, and others ignore it


async def model_ids(arm: Arm) -> list[str]:
    path = "/models" if serves_chat(arm) or (arm.base_url or "").endswith("/v1") else "/v1/models"
    try:
        async with asyncio.timeout(SECONDS), ArmClient(arm) as client:
            try:
                return await _all_pages(client, path, VERSION)
            except openai.AuthenticationError:
                return await _all_pages(client, path, VERSION | {"x-api-key": api_key(arm) or ""})
    except (openai.OpenAIError, TooLargeError, TimeoutError, ValueError) as error:
        cause = getattr(error, "status_code", type(error).__name__)  # the body may echo the key
        place, fix = f"{arm.base_url}{path}", "Check the arm's URL and key."
        raise PitbirdError(place, f"no list of models came ({cause})", fix) from None


async def _all_pages(client: ArmClient, path: str, headers: dict[str, str]) -> list[str]:
    found: set[str] = set()
    query: dict[str, str] = {}
    for _ in range(MOST_PAGES):
        page = as_json(await client.get(path, cast_to=bytes, options={"headers": headers, "params": query}))
        body = as_dict(page)
        entries = page if isinstance(page, list) else body.get("data", body.get("models", False))
        if not isinstance(entries, list | None):  # Ollama's is null until it has a model
            raise ValueError
        ids = [as_text(as_dict(entry).get("id") or as_dict(entry).get("name") or entry) for entry in as_list(entries)]
        before, found = len(found), found | set(filter(None, ids))
        if len(found) > before and body.get("has_more"):
            query = {"after_id": as_text(body.get("last_id")) or ids[-1]}
        elif len(found) > before and body.get("nextPageToken"):
            query = {"pageToken": as_text(body["nextPageToken"])}
        else:
            break
    return sorted(found)
