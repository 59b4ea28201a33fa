"""TOML for a suite with one arm, and for watches that start it."""

from tests.helpers import arms, numbered_cases


def suite(url):
    return arms(url, "old") + f'[suites.s]\ncases = "{numbered_cases(30)}"\narms = ["old"]\n'


def watching(url, *names, pattern="m-*"):
    return "".join(f'[watch.{name}]\narm = "{name}"\npattern = "{pattern}"\nsuite = "s"\n' for name in names) + suite(
        url
    )
