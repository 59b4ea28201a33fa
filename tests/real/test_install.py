"""The built wheel, away from this checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.helpers import ROOT, free_port, write


@pytest.mark.real
def test_the_wheel_holds_every_file_and_its_demo_runs_beside_another_flows_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT,
        source,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info", "pitbird-demo"),
    )
    for link in [path for path in source.rglob("*") if path.is_symlink()]:  # as git writes one where it cannot link
        target = str(link.readlink())
        link.unlink()
        link.write_text(target)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    wanted = {
        Path(folder, name).relative_to(ROOT)
        for folder, _, names in os.walk(ROOT / "pitbird", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert {path for path in wanted if not (site / path).exists()} == set()
    assert (site / "pitbird/starter/prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text()
    assert {path.name for path in site.iterdir() if not path.name.endswith(".dist-info")} == {"pitbird"}

    write({"flows/__init__.py": "raise SystemExit('the wrong flows')"})
    env = os.environ | {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    env["http_proxy"] = f"http://127.0.0.1:{free_port()}"  # a company's proxy, which cannot reach this machine
    demo = subprocess.run([sys.executable, "-m", "pitbird", "demo"], env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    for words in (
        "simulated",
        "REJECT  sim-cheap",
        "PROMOTE  sim-sound",
        "DRIFTED",
        "Cause: model or CLI",
        "blind client",
        "-def ",
        "report.html",
    ):
        assert words in demo.stdout
    assert Path("pitbird-demo/report.html").exists()
    where = subprocess.check_output(
        [sys.executable, "-c", "import pitbird.warehouse as w; print(w.__file__)"], env=env, text=True
    )
    assert where.startswith(str(site))
