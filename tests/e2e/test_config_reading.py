"""A command or a flow run reads pitbird.toml once, so an edit cannot reach it halfway."""

from pitbird.flows import deployments
from pitbird.tasks_lib.config import reading
from tests.helpers import Repo, arms, write


def test_the_config_is_read_once(pitbird, endpoint, monkeypatch):
    Repo("repo", {"f.txt": "bad\n"}).commit("Make it good", {"f.txt": "good\n"})
    suite = '[suites.canary]\ncases = "mined"\nmine = { repo = "repo" }\narms = ["m"]\nrule = "drift"\nrepeats = 1'
    write({"pitbird.toml": arms(endpoint(lambda _: "No.").url, "m") + suite})
    real, reads = reading.read_text, []
    monkeypatch.setattr(reading, "read_text", lambda path, **limit: reads.append(path) or real(path, **limit))
    for count, command in enumerate([("run", "canary"), ("resume",), ("report", "canary")], 1):
        pitbird(*command)
        assert len(reads) == count
    assert deployments.nightly(return_state=True).name == "Warming up"
    assert len(reads) == 4
