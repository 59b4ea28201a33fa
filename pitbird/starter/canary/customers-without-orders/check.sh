#!/bin/sh
python3 - <<'END'
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("""
    CREATE TABLE customers (id, name); INSERT INTO customers VALUES (1, 'a'), (2, 'b'), (3, 'c');
    CREATE TABLE orders (id, customer_id, status); INSERT INTO orders VALUES (1, 1, 'paid'), (2, 1, 'paid'), (3, 2, 'open');
""")
assert db.execute(open("order_counts.sql").read()).fetchall() == [("a", 2), ("b", 0), ("c", 0)]
END
