#!/bin/sh
python3 - <<'END'
from versions import latest
assert latest(["1.9.0", "1.10.0", "1.2.30"]) == "1.10.0" and latest(["9.9", "10.0"]) == "10.0"
END
