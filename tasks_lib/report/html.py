"""One self-contained HTML file."""

import base64
import hashlib
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.report import charts, text

TEMPLATES = Path(__file__).with_name("templates")


def render(page: Json) -> str:
    """`page["grid"]` goes in as JSON, and the page's script builds only the rows that are looked at."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.plain(value) if type(value) is str else value,
    )
    environment.globals |= {"words": text, "charts": charts}
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").render(
        {"run": None, "drift": None, "rollout": None} | page,
        data=Markup(msgspec.json.encode(page.get("grid")).decode().replace("<", "\\u003c")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
