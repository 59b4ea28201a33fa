#!/bin/sh
python3 - <<'END'
from notes import Note
mine = ["a"]
Note("one").tag("x")
note = Note("two", mine)
note.tag("b")
assert Note("three").tags == [] and mine == ["a"] and note.tags == ["a", "b"]
END
