"""Reading from a test runner's output that tests really ran."""

import pytest

from pitbird.tasks_lib.grading.tampering import proof_in
from pitbird.tasks_lib.model.case import Proof


@pytest.mark.parametrize(
    ("output", "proof"),
    [
        ("\x1b[32m12 passed\x1b[0m, 1 skipped in 0.1s", Proof(12)),
        ("Ran 5 tests in 0.0s\n\nOK (skipped=2)", Proof(3)),
        ("# tests 4\n# pass 4\n", Proof(4)),
        ("  7 passing (3ms)", Proof(7)),
        ("ok  \texample/pkg\t0.01s", Proof(1)),
        ("all 3 checks done in 2 s\n", Proof(closing="all checks done in")),
    ],
)
def test_what_runners_say_they_ran(output, proof):
    assert proof_in(output) == proof
