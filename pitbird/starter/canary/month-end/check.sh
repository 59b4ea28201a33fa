#!/bin/sh
python3 - <<'END'
from datetime import date
from dates import next_month
assert next_month(date(2024, 1, 31)) == date(2024, 2, 29) and next_month(date(2024, 12, 5)) == date(2025, 1, 5)
END
