"""Commands that need no run."""

from pathlib import Path

import pytest

from tests.helpers import write


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(pitbird, shell):
    assert "stop-early" in pitbird("completion", shell).out


def test_init_replaces_nothing_and_the_demo_refuses_a_folder_that_is_not_its_own(pitbird):
    write({"pitbird.toml": "# mine\n", ".gitignore": "venv", "pitbird-demo/notes.txt": "mine"})
    for _ in range(2):
        pitbird("init")
    assert (Path("pitbird.toml").read_text(), Path(".gitignore").read_text()) == ("# mine\n", "venv\n.pitbird/\n")
    pitbird("demo", status=2)
    assert Path("pitbird-demo/notes.txt").exists()


def test_sql_explains_a_mistake_and_creates_nothing(pitbird, sql):
    assert "The tables are" in pitbird("sql", "FROM trails", status=2).err
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 0}]
    assert "no run here yet" in pitbird("show", status=2).err
    assert not Path(".pitbird").exists()
