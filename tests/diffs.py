"""A small module with a bug, and the diff that fixes it."""

OTHERS = "".join(f"\n\ndef other_{n}(x):\n    y = {{'n': {n}}}\n    return x, y\n" for n in range(6))
BROKEN, FIXED = ("def add(a, b):\n    return a " + sign + " b\n" + OTHERS for sign in "-+")
CLASS = """class Calc:
    def add(self, a, b):
        check(a)  # the caller may pass anything

        # Plain addition, for numbers of any kind.
        return a - b

    def one(self):
        return 1

    def two(self):
        return 2

    def zero(self):
        return 0
"""
HEAD = "--- a/calc.py\n+++ b/calc.py\n"
BODY = " def add(a, b):\n-    return a - b\n+    return a + b\n \n \n def other_0(x):\n"
GOOD = f"{HEAD}@@ -1,5 +1,5 @@\n{BODY}"


PIECES = [
    *GOOD.splitlines(),
    "```",
    "```diff",
    "",
    "diff --git a/x b/y",
    "rename from calc.py",
    "rename to ../x",
    "--- /dev/null",
    "+++ /dev/null",
]
PIECES += ["+++ b/", '--- "a/\\303"', "@@ -0,0 +1 @@", "@@", "\\ No newline", "new file mode 160000", "+\0", "+x\r"]
PIECES += ["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "calc.py", "*** Update File: calc.py", "*** Move to: a/"]
PIECES += ["*** Add File: calc.py/x", "*** Delete File: x", "Final diff:", "new mode 7", "-", "+", " "]
