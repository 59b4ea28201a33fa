"""How a turn ended, read from what `codex exec --json` printed.

The transcripts are the unedited stdout of codex-cli 0.177.4, started with pitbird's arguments on a scripted endpoint.
"""

import pytest

from pitbird.tasks_lib.arms.agents.clis.codex import Codex
from pitbird.tasks_lib.model import Usage
from pitbird.tasks_lib.system.sandbox.run import ProcessResult
from tests.helpers import ROOT


def ending_of(stdout, status=0, stderr=""):
    return Codex().read_ending(ProcessResult(status, stdout, stderr, None, 1.0))


def recorded(name):
    return (ROOT / "tests/fixtures/codex" / f"{name}.jsonl").read_text(encoding="utf-8")


def test_a_turn_with_an_edit_gives_its_last_message_and_the_usage_of_all_its_calls():
    """The endpoint billed 100 + 150 tokens in, 90 of them cached, and 30 + 10 out, 20 of them reasoning."""
    ending = ending_of(recorded("edit"))
    assert (ending.text, ending.error, ending.reported) == ("Done.", None, True)
    assert ending.usage == Usage(input=250, output=40, cached=90)
    assert (ending.cost, ending.turns, ending.limit, ending.refused) == (None, None, None, False)


@pytest.mark.parametrize(("name", "words"), [("warning", "Model metadata"), ("reconnected", "Reconnecting")])
def test_an_error_that_the_turn_outlives_is_only_a_warning(name, words):
    assert any('"type":"error"' in line and words in line for line in recorded(name).splitlines())
    ending = ending_of(recorded(name))
    assert (ending.text, ending.error, ending.usage) == ("Done.", None, Usage(input=150, output=10, cached=90))


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("failed-401", "", "unexpected status 401 Unauthorized: Incorrect API key provided"),
        ("failed-500", "I will edit f.txt.", "We’re currently experiencing high demand"),
    ],
    ids=["401", "500"],
)
def test_a_failed_turn_gives_its_own_error_and_an_unknown_usage(name, text, error):
    ending = ending_of(recorded(name), status=1)
    assert ending.error.startswith(error)
    assert (ending.text, ending.usage, ending.reported) == (text, None, True)


@pytest.mark.parametrize(("stderr", "last_words"), [("out of memory\n", "out of memory"), ("", "echo good > f.txt")])
def test_a_cli_that_is_killed_in_mid_turn_gives_no_result_but_its_last_words(stderr, last_words):
    ending = ending_of(recorded("cut-off"), status=-9, stderr=stderr)
    assert (ending.text, ending.usage, ending.reported) == ("", None, False)
    assert ending.error.startswith("codex ended without a result")
    assert last_words in ending.error


@pytest.mark.parametrize("name", ["edit", "warning", "reconnected", "failed-401", "failed-500"])
def test_output_that_is_cut_anywhere_before_the_turns_end_gives_no_result(name):
    whole = recorded(name).rstrip()
    for length in range(len(whole)):
        ending = ending_of(whole[:length])
        assert (ending.reported, bool(ending.error), ending.usage) == (False, True, None), length
    assert ending_of(whole).reported
