#!/bin/sh
python3 - <<'END'
from duration import seconds
assert [seconds(text) for text in ("45s", "1h30m", "2m5s")] == [45, 5400, 125]
for text in ("", "5", "1x", "1h junk"):
    try:
        seconds(text)
    except ValueError:
        continue
    raise AssertionError(text)
END
