#!/bin/sh
python3 - <<'END'
import csv, io
from export import to_csv
rows = [["a,b", 'say "hi"'], ["1", "2"]]
assert list(csv.reader(io.StringIO(to_csv(rows)))) == rows and "\r" not in to_csv(rows)
END
