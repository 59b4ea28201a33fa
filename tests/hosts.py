"""Two endpoints, each with a key of its own."""

from tests.endpoint import echo, error, number


def keys_at(server):
    return {headers["Authorization"].removeprefix("Bearer ") for headers in server.headers} - {"none"}


def two_hosts(endpoint, monkeypatch):
    """The first leaves one trial for a resume, and the second needs its key."""
    monkeypatch.setenv("MODEL_API_KEY", "key-of-a")
    monkeypatch.setenv("OTHER", "key-of-b")
    return (
        endpoint(lambda body: echo(body) if number(body) else error(400)),
        endpoint(lambda body, request: echo(body) if "key-of-b" in request.headers["Authorization"] else error(401)),
    )
