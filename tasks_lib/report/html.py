"""One self-contained HTML file."""

import base64
import hashlib
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report import charts, text
from pitbird.tasks_lib.system.figures import duration
from pitbird.tasks_lib.system.text import brief, plain

TEMPLATES = Path(__file__).with_name("templates")


def render(page: Json) -> str:
    """Draw a page. Its `grid` goes in as JSON, and the script builds only the rows that are looked at."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.globals |= {"words": text, "charts": charts, "brief": brief, "duration": duration}
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    data = Markup(msgspec.json.encode(page.get("grid")).decode().replace("<", "\\u003c"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = {"run": None, "drift": None, "rollout": None} | page
    return environment.get_template("report.html").render(page, data=data, script=Markup(script), script_hash=digest)
