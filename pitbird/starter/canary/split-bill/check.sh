#!/bin/sh
python3 - <<'END'
from bill import split
assert split(100, 3) == [34, 33, 33] and split(101, 3) == [34, 34, 33] and split(4, 2) == [2, 2]
END
