"""A key goes to one host."""

from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.model import PitbirdError
from tests.engine import PASS, tried
from tests.helpers import arms, numbered_cases, write
from tests.hosts import keys_at, two_hosts


@pytest.fixture
def hosts(endpoint, monkeypatch):
    return two_hosts(endpoint, monkeypatch)


@pytest.mark.parametrize("begun_by", ["MODEL_BASE_URL", "--base-url", "the config"])
@pytest.mark.parametrize("moved_by", ["MODEL_BASE_URL", "a later run", "the config"])
def test_a_resume_is_refused_once_the_variable_holds_another_hosts_key(hosts, monkeypatch, begun_by, moved_by):
    (a, b), cases = hosts, numbered_cases(3)

    def point(server, how):
        monkeypatch.delenv("MODEL_BASE_URL", raising=False)
        write({"pitbird.toml": arms(server.url, "m", extra='api_key_env = "MODEL_API_KEY"') * (how == "the config")})
        if how == "MODEL_BASE_URL":
            monkeypatch.setenv(how, server.url)
            monkeypatch.setenv("MODEL_NAME", "m")

    point(a, begun_by)
    run = tried(cases, a.url if begun_by == "--base-url" else None)
    run.resume()
    point(b, moved_by)
    monkeypatch.setenv("MODEL_API_KEY", "key-of-b")
    if moved_by == "a later run":
        tried(cases, b.url)
    with pytest.raises(PitbirdError, match="is not sent to"):
        run.resume()
    assert keys_at(a) == {"key-of-a"}


def test_a_host_that_needs_no_key_runs_without_and_the_run_says_so(hosts, endpoint, monkeypatch):
    monkeypatch.setenv("MODEL_BASE_URL", hosts[0].url)
    local = endpoint()
    run = tried(numbered_cases(2), local.url)
    assert (run.outcomes, keys_at(local), "--key-env" in run.run.plan.notes[0]) == ({("pass", None)}, set(), True)


def test_a_key_goes_no_further_in_a_body_in_an_echo_or_in_place_of_a_name(endpoint, monkeypatch):
    key = "gsk_a/b+c=" + "d" * 9
    monkeypatch.setenv("MODEL_API_KEY", key)
    first, second = endpoint(lambda _: f"You sent {quote(key, safe='')}"), endpoint()
    assert tried(numbered_cases(1), first.url).rows[0].answer == "You sent [key]"
    with pytest.raises(PitbirdError) as refusal:
        tried("cases.jsonl", first.url, key_env="gsk_pasted")
    assert "gsk_" not in str(refusal.value)
    moved = f'[arms.b]\nlike = "a"\nbase_url = "{second.url}"'
    write({"pitbird.toml": arms(first.url, "a", extra='extra_body = {api_key = "k", seed = 1}') + moved})
    assert load_config(Path.cwd()).arms["b"].extra_body == {"seed": 1}


def test_keys_go_to_their_own_host_only(endpoint, monkeypatch):
    elsewhere = endpoint()
    first, second = endpoint(), endpoint()
    moved = endpoint(lambda _: web.Response(status=307, headers={"Location": f"{elsewhere.url}/chat/completions"}))
    for name, value in {
        "ONE": "key-for-first",
        "MODEL_API_KEY": "general",
        "OPENAI_API_KEY": "theirs",
        "OPENAI_ORG_ID": "theirs",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Private: theirs")
    config = arms(first.url, "a", extra='api_key_env = "ONE"\nheaders = {X-Team = "blue"}\nextra_body = {seed = 7}')
    config += f'[arms.b]\nlike = "a"\nbase_url = "{second.url}"\n' + arms(moved.url, "c", extra='api_key_env = "ONE"')
    write({"pitbird.toml": config})
    assert tried(numbered_cases(2), arms=("a", "b")).outcomes == PASS
    assert "HTTP 307" in str(tried(numbered_cases(2), arms=("c",)).fault)
    assert {(h["Authorization"], h["X-Team"]) for h in first.headers} == {("Bearer key-for-first", "blue")}
    assert first.bodies[0]["seed"] == 7
    sent = str([list(headers.items()) for headers in second.headers])
    assert len(second.headers) == 2
    assert not any(word in sent for word in ("key-for-first", "general", "theirs", "blue"))
    assert not elsewhere.bodies
