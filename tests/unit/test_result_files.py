"""Files of past results, as people save them."""

from pathlib import Path

import pytest

from pitbird.tasks_lib.cases.readers.sheets import read_sheet
from pitbird.tasks_lib.cases.results import read_results
from pitbird.tasks_lib.model import PitbirdError
from tests.helpers import write

CLEAN = "2026-01-13,m,1.2 (CLI),a,1,1,0.5\n2026-02-03,m,1.2 (CLI),a,2,0,\n"


def lines(text):
    write({"r.csv": text})
    return [line[1:] for line in read_results(Path("r.csv"), list(read_sheet(Path("r.csv"))))]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCanary results\r\n\r\ndate,model,cli_version,task,trial,pass,cost_usd\r\n"
        + CLEAN.replace("\n", "\r\n\r\n"),
        "13.01.2026;m;1.2 (CLI);a;1;1;0,5\n03.02.2026;m;1.2 (CLI);a;2;0;\n",
        "1/13/2026,m,1.2 (CLI),a,1,TRUE,$0.50\n2/3/2026,m,1.2 (CLI),a,2,FALSE,null\n",
        "Model\tDate\tCase\tVersion\tTrial\tResult\tCost\nm\t13 Jan 2026\ta\t1.2 (CLI)\t1\tpass\t.5\n"
        "m\t2026-02-02T23:00:00-05:00\ta\t1.2 (CLI)\t2\tfail\n",
    ],
)
def test_results_as_people_save_them(text):
    assert lines(text) == lines(CLEAN)
    assert [(str(line[0]), *line[-2:]) for line in lines(text)] == [
        ("2026-01-13", "pass", 0.5),
        ("2026-02-03", "soft_fail", None),
    ]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("01/02/2026,m,1,a,1,1,0", "day/month or month/day"),
        ("March,m,1,a,1,1,0", "whole date"),
        ("2026-01-02,m,,a,1,1,0", "CLI version is blank"),
        ("2026-01-02,m,1,a,1,2,0", "not 0 or 1"),
        ("2026-01-02,m,1,a,1,1,-3", "not an amount"),
        ("2026-01-02,m,1,a,1", "cut off"),
    ],
)
def test_bad_results_name_their_line(row, words):
    with pytest.raises(PitbirdError, match="line 3") as refusal:
        lines(CLEAN + row)
    assert words in str(refusal.value)
