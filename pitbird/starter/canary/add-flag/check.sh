#!/bin/sh
set -e
test "$(python3 greet.py team --upper)" = "HELLO, TEAM"
test "$(python3 greet.py team)" = "Hello, team"
