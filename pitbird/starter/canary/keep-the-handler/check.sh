#!/bin/sh
python3 - <<'END'
from pathlib import Path
from prefs import load
Path("some.json").write_text('{"rows": 5}')
Path("bad.json").write_text("{")
assert load("some.json") == {"theme": "light", "rows": 5}
assert load("bad.json") == load("absent.json") == {"theme": "light", "rows": 20}
END
