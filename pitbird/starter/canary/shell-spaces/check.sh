#!/bin/sh
set -e
echo one > "my notes.txt"
echo two > plain.txt
sh backup.sh "my notes.txt" plain.txt
test "$(cat "my notes.txt.bak" plain.txt.bak)" = "$(printf 'one\ntwo')"
