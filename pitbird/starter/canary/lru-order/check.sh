#!/bin/sh
python3 - <<'END'
from cache import Cache
for touch in (lambda c: c.get("a"), lambda c: c.put("a", 1)):
    cache = Cache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    touch(cache)
    cache.put("c", 3)
    assert cache.get("a") == 1 and cache.get("b") is None
END
