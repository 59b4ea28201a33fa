"""The rows of other tools' data sets, one format to a file."""

from pitbird.tasks_lib.cases.data_sets.data_set import DataSet
from pitbird.tasks_lib.model import Json, listed

# A row is read by the first of these that it fits.
DATA_SETS: list[DataSet] = listed(__name__, "promptfoo", "bfcl", "inspect_ai")
ANCHORS = ("input", "__expected", "__expected1")  # columns that mark their header in a sheet


def data_set_for(row: Json, named: Json) -> DataSet | None:
    return next((kind for kind in DATA_SETS if kind.fits(row, named)), None)
