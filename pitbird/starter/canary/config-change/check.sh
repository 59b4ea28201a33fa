#!/bin/sh
python3 - <<'END'
import json
assert json.load(open("service.json")) == {"web": {"timeout_seconds": 30, "retries": 0}, "worker": {"timeout_seconds": 60, "retries": 3}}
END
