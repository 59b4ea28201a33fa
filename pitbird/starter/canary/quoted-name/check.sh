#!/bin/sh
python3 - <<'END'
import sqlite3
from users import find_user
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE users (id, name)")
db.execute("INSERT INTO users VALUES (7, ?)", ("O'Brien",))
assert find_user(db, "O'Brien") == 7 and find_user(db, "x' OR '1'='1") is None
END
