#!/bin/sh
python3 - <<'END'
from retry import retry
calls = []
def down():
    calls.append(1)
    raise ConnectionError(len(calls))
try:
    retry(down)
except ConnectionError as error:
    assert error.args == (3,) and len(calls) == 3
else:
    raise AssertionError("nothing was raised")
assert retry(lambda: 5) == 5
END
