"""One self-contained HTML file."""

import base64
import hashlib
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report import charts, text
from pitbird.tasks_lib.system.figures import counted
from pitbird.tasks_lib.system.text import plain

TEMPLATES = Path(__file__).with_name("templates")


def render(page: Json) -> str:
    """Draw a page. Its `cases` go in as JSON, and the script builds only the rows that are looked at."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.globals |= {"words": text, "charts": charts, "counted": counted}
    scripts = ("report.js", "texts.js", "cases.js") if "cases" in page else ("report.js",)
    script = "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in scripts)
    data = Markup(msgspec.json.encode(page.get("cases")).decode().replace("<", "\\u003c"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = {"run": None, "drift": None, "rollout": None, "models": None, "verdicts": ()} | page
    return environment.get_template("report.html").render(page, data=data, script=Markup(script), script_hash=digest)
