#!/bin/sh
python3 - <<'END'
import asyncio
from loader import load_all
started = []
async def fetch(one):
    started.append(one)
    await asyncio.sleep(0.01)
    return one, len(started)
assert list(asyncio.run(load_all(fetch, [1, 2, 3]))) == [(1, 3), (2, 3), (3, 3)]
END
