"""The wheel is the whole product, and names all that it needs."""

import ast
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from isamine import errors

ROOT = Path(__file__).parents[1]
SOURCES = [path for path in (ROOT / "isamine").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
PACKAGES = {"hip": "hip-python", "cuda": "cuda-bindings", "pydantic_core": "pydantic", "markupsafe": "jinja2"}
"""For the modules of extras that may not be installed, and for those that are part of another package's interface."""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    out = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", out], cwd=ROOT, check=True)
    return next(out.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(ROOT).as_posix() for path in SOURCES}


def test_the_installed_command_builds_a_backend_away_from_the_checkout(avx2, wheel, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--target", site, wheel]
    subprocess.run(pip, check=True)

    def run(*words):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    assert run(sys.executable, "-c", "import isamine; print(isamine.__file__)").startswith(str(site))
    manual, command = ROOT / "tests" / "reports" / "quill.h", site / "bin" / "isamine"
    run(command, "build", "x86", "--manual", manual, "--only", "*avg*", "--skip", "timing,kernels", "--out", "out")
    assert run(command, "eval", "out", "_mm_avg_epu8", "2", "5") == "0x4\n"
    assert "_mm_avg_epu8" in (tmp_path / "out" / "report.html").read_text()


def test_every_package_that_is_imported_is_a_dependency_or_an_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, own in project["optional-dependencies"].items() if name != "dev" for each in own]
    declared = {re.match(r"[\w-]+", each)[0] for each in (*project["dependencies"], *extras)}
    imported = set()
    for node in (node for path in SOURCES if path.suffix == ".py" for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            imported.update(name.partition(".")[0] for name in names)
    installed = packages_distributions()

    def packages(module):
        found = [PACKAGES[module]] if module in PACKAGES else installed.get(module, [module])
        return {each.lower().replace("_", "-") for each in found}

    foreign = imported - sys.stdlib_module_names - {"isamine"}
    assert [module for module in foreign if declared.isdisjoint(packages(module))] == []


def test_a_missing_extra_gets_the_line_that_installs_it_here(tmp_path, monkeypatch):
    code = "import sys, isamine.cli; sys.modules['distributed'] = None; isamine.cli.main()"
    words = ["build", "x86", "--scheduler", "nowhere", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith(f"{sys.executable} -m pip install distributed\n")
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert errors.install_line("distributed") == f"uv pip install --python {sys.executable} distributed"
