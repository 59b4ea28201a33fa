#!/bin/sh
python3 - <<'END'
from paging import page, page_count
assert [page_count(n, 10) for n in (0, 1, 20, 21)] == [0, 1, 2, 3]
assert page([1, 2, 3], 2, 2) == [3]
END
