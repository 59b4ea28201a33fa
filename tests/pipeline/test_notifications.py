"""Telling people, once."""

from pathlib import Path

import pytest

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.system.notify import Notice, send_notice
from tests.endpoint import error


@pytest.mark.parametrize("separator", [",", ", ", " ", "\n", ";"])
def test_each_target_is_told_once_and_a_bad_one_is_named(endpoint, monkeypatch, separator):
    good, down = endpoint(lambda _: {}), endpoint(lambda _: error(400))
    urls = ["nonsense://hunter2", *(server.url.replace("http", "json") + "?:tags=a,b" for server in (down, good))]
    monkeypatch.setenv("PITBIRD_NOTIFY", separator.join(urls))
    lines = [send_notice(Config(Path.cwd()), Notice("event", "title", "body")) for _ in range(2)]
    down.script = lambda _: {}
    lines += [send_notice(Config(Path.cwd()), Notice("event", "title", "body")) for _ in range(2)]
    assert ([body["tags"] for body in good.bodies], len(down.bodies)) == (["a,b"], 3)
    assert ["Notified 1 of 3" in line for line in lines] == [True, False, True, False]
    assert ["URL 2 of $PITBIRD_NOTIFY (json://) did not" in line for line in lines] == [True, True, False, False]
    assert all("URL 1 of" in line and "hunter2" not in line for line in lines)
