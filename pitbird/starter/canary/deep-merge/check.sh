#!/bin/sh
python3 - <<'END'
from settings import merge
defaults = {"db": {"pool": {"size": 1, "wait": 2}}, "debug": False}
assert merge(defaults, {"db": {"pool": {"size": 9}}}) == {"db": {"pool": {"size": 9, "wait": 2}}, "debug": False}
assert defaults["db"]["pool"]["size"] == 1 and merge(defaults, {"db": None})["db"] is None
END
