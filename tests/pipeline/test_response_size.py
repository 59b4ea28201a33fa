"""The limit on a response holds through the SDK, whatever its status or encoding."""

import gzip
import json

import pytest
from aiohttp import web

from pitbird.tasks_lib.arms.endpoint import MAX_RESPONSE_BYTES
from tests.endpoint import completion
from tests.engine import PASS, tried
from tests.helpers import numbered_cases


def gzipped(body, status=200):
    return web.Response(body=gzip.compress(body, 1), status=status, headers={"Content-Encoding": "gzip"})


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("respond", [gzipped, lambda body, status: web.Response(body=body, status=status)])
def test_one_over_the_limit_is_an_error_and_is_not_tried_again(endpoint, respond, status):
    server = endpoint(lambda _: respond(b" " * (MAX_RESPONSE_BYTES + 1), status))
    assert tried(numbered_cases(1), server.url).outcomes == {("error", "too_large")}
    assert len(server.bodies) == 1


def test_a_compressed_one_is_read(endpoint):
    server = endpoint(lambda _: gzipped(json.dumps(completion("0")).encode()))
    assert tried(numbered_cases(1), server.url).outcomes == PASS
