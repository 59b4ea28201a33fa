"""Taking a diff from any text."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from pitbird.tasks_lib.grading import patches
from pitbird.tasks_lib.grading.forms import edits_in
from pitbird.tasks_lib.grading.placing import NoPlaceError
from pitbird.tasks_lib.grading.rewriting import rewritten
from tests.diffs import BROKEN, PIECES
from tests.edit_forms import WAYS


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=20))
@settings(max_examples=500)
def test_the_extractor_takes_any_text(lines):
    found = patches.extract("\n".join(lines))
    assert all(
        hunk.old + hunk.new >= sum(line[:1] in "+-" for line in hunk.lines) for patch in found for hunk in patch.hunks
    )
    for edit in edits_in("\n".join(lines), ()):
        with suppress(NoPlaceError):
            assert (rewritten(BROKEN, [edit]) is None) == edit.deletes


LINES = st.lists(st.sampled_from(["", "a = 1", "    b = 2", "}", "# note", "c"]), max_size=25)


@given(LINES, LINES, st.sampled_from(["a diff", "wrong counts", "CRLF", "whole files"]))
def test_an_edit_that_says_where_it_goes_gives_the_text_that_it_was_made_from(before, after, way):
    before, after = ("".join(f"{line}\n" for line in ["top", *lines]) for lines in (before, after))
    if way != "whole files" or len(after) > len(before):
        assert rewritten(before, edits_in(WAYS[way]({"f.py": (before, after)}), ())) == after
