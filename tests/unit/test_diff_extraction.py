"""Taking a diff from any text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pitbird.tasks_lib.grading import patches
from tests.diffs import BROKEN, PIECES


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=20))
@settings(max_examples=500)
def test_the_extractor_takes_any_text(lines):
    found = patches.extract("\n".join(lines))
    assert all(
        hunk.old + hunk.new >= sum(line[:1] in "+-" for line in hunk.lines) for patch in found for hunk in patch.hunks
    )
    assert patches.repaired(found, lambda _: BROKEN).endswith(b"\n") == bool(found)
