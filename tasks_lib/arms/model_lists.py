"""The ids in an endpoint's list of models, in each form that vendors give it."""

import asyncio

import openai

from pitbird.tasks_lib.arms.credentials import ANTHROPIC_VERSION, api_headers, api_key, request_headers
from pitbird.tasks_lib.arms.keys import serves_chat
from pitbird.tasks_lib.arms.sdk import client_options
from pitbird.tasks_lib.arms.wire.apis import url_for
from pitbird.tasks_lib.arms.wire.stream import TooLargeError
from pitbird.tasks_lib.model import ApiArm, Arm, PitbirdError
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json, as_list, as_text

SECONDS, MOST_PAGES = 60, 200
VERSION = {"anthropic-version": ANTHROPIC_VERSION}  # Anthropic requires it, and others ignore it


async def model_ids(arm: Arm) -> list[str]:
    path = "/models" if serves_chat(arm) or (arm.base_url or "").endswith("/v1") else "/v1/models"
    url = url_for(arm, "/models") if isinstance(arm, ApiArm) else f"{arm.base_url}{path}"
    headers = VERSION | (api_headers(arm, arm.api) if isinstance(arm, ApiArm) else request_headers(arm))
    try:
        async with asyncio.timeout(SECONDS):
            try:
                return await _all_pages(arm, url, headers)
            except openai.AuthenticationError:
                return await _all_pages(arm, url, headers | {"x-api-key": api_key(arm) or ""})
    except (openai.OpenAIError, TooLargeError, TimeoutError, ValueError) as error:
        cause = getattr(error, "status_code", type(error).__name__)  # the body may echo the key
        raise PitbirdError(url, f"no list of models came ({cause})", "Check the arm's URL and key.") from None


async def _all_pages(arm: Arm, url: str, headers: dict[str, str]) -> list[str]:
    found: set[str] = set()
    query: dict[str, str] = {}
    for _ in range(MOST_PAGES):
        async with openai.AsyncOpenAI(**client_options(arm, headers)) as client:
            page = as_json(await client.get(url, cast_to=bytes, options={"params": query}))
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
