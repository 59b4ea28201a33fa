"""`pitbird init`: a working project, written beside whatever is there already."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from pitbird.tasks_lib.arms.validation import check_url
from pitbird.tasks_lib.config.project import CONFIG, HOME

STARTER = Path(__file__).parent.with_name("starter")
COPIED = {"starter.jsonl": "cases/starter.jsonl", "canary": "cases/canary", "prefect.yaml": "prefect.yaml"}


def write_project(root: Path, models: Sequence[str], base_url: str | None, test: str | None) -> Iterator[str]:
    """Write the starter files, and yield what was done. No file of the user's is replaced."""
    if base_url:
        check_url("--base-url", base_url)
    config = _config(root, models, base_url and base_url.strip(), test)
    for source, name in {CONFIG: CONFIG, **COPIED}.items():
        target = root / name
        if target.exists():
            hint = f" To schedule pitbird, add the deployments of {STARTER / source} to it." * (name == "prefect.yaml")
            yield f"Kept your {name}.{hint}"
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if name == CONFIG:
            target.write_text(config, encoding="utf-8")
        elif (STARTER / source).is_dir():
            shutil.copytree(STARTER / source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(STARTER / source, target)
        yield f"Wrote {name}."
    ignore = root / ".gitignore"
    ignored = ignore.read_bytes() if ignore.exists() else b""
    if f"{HOME}/".encode() not in ignored.split():
        ignore.write_bytes(ignored + b"\n" * (ignored[-1:] not in b"\n") + f"{HOME}/\n".encode())
        yield f"Added {HOME}/ to .gitignore."
    named = "" if models and base_url else f"name your model and its endpoint in {CONFIG}, then "
    yield f"Next: {named}pitbird run {'history' if (root / '.git').exists() else 'starter'}"


def _config(root: Path, models: Sequence[str], base_url: str | None, test: str | None) -> str:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    candidates = {f"candidate{f'-{number}' * (number > 1)}": model for number, model in enumerate(models[1:], 1)}
    template = environment.from_string((STARTER / f"{CONFIG}.j2").read_text(encoding="utf-8"))
    keyed = bool(os.environ.get("MODEL_API_KEY")) or (base_url or "").startswith("https://")
    arms = {"models": models, "candidates": candidates, "arms": ["current", *candidates]}
    return template.render(arms, base_url=base_url, keyed=keyed, repository=(root / ".git").exists(), test=test)
