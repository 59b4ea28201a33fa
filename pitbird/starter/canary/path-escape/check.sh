#!/bin/sh
python3 - <<'END'
from uploads import resolve
assert resolve("a/b.txt") == "/srv/uploads/a/b.txt"
for name in ("../secret", "/etc/hosts", "../uploads-old/x", "a/../../x"):
    try:
        resolve(name)
    except ValueError:
        continue
    raise AssertionError(name)
END
