#!/bin/sh
python3 - <<'END'
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("CREATE TABLE users (id, email); INSERT INTO users VALUES (3, ''), (1, NULL), (2, 'a@example.com')")
assert db.execute(open("no_email.sql").read()).fetchall() == [(1,), (3,)]
END
