"""Finding new models in an endpoint's list."""

from pathlib import Path

import pytest
from aiohttp import web

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs.launches import launches
from tests.endpoint import error
from tests.helpers import write
from tests.watches import watching


def in_pages(ids, request):
    if "anthropic-version" not in request.headers or request.headers.get("x-api-key") != "a-key":
        return error(401)
    at = ids.index(request.query["after_id"]) + 1 if "after_id" in request.query else 0
    return web.json_response({"data": [{"id": ids[at]}], "has_more": at + 1 < len(ids), "last_id": ids[at]})


@pytest.mark.parametrize(
    "listing",
    [
        lambda ids, _: web.json_response([{"id": name} for name in ids]),
        lambda ids, _: web.json_response({"data": [{"id": f"models/{name}"} for name in ids]}),
        lambda ids, _: web.json_response({"models": [{"name": f"models/{name}"} for name in ids]}),
        lambda ids, _: web.json_response({"data": [{"id": name} for name in ids[2:]] or None}),
        in_pages,
    ],
)
def test_each_form_of_model_list_is_read(endpoint, monkeypatch, listing):
    server = endpoint()
    server.listing = listing
    monkeypatch.setenv("MODEL_API_KEY", "a-key")
    monkeypatch.setenv("MODEL_BASE_URL", server.url)
    write({"pitbird.toml": watching(server.url, "old")})
    found = []
    for server.models in (["m-1", "m-2"], ["m-1", "m-2", "other", "m-3"], ["m-1", "m-2", "other", "m-3"]):
        found.append([launch["model"] for launch in launches(load_config(Path.cwd()), "old")])
    assert found == [[], ["m-3"], []]
