"""python -m benchmarks [NAME...]"""

import importlib
import sys

from benchmarks.measure import prefect_server

NAMES = ("dollars", "trials", "case_files", "assertions", "pacing", "history", "growth", "mining", "proxy")

with prefect_server():
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()
