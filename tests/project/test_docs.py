"""Every example runs, and so does every Python and shell block of the manual.

A page's blocks run in order, in a folder with the files that the `folder` fixture makes. A block that cannot run there
has a line `<!-- not run: the reason -->` just before it.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT / "armpy" / "cli" / "data"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
CHANGES_THE_INSTALLATION = re.compile(r"^[^#\n]*\b(pip|make|git|pytest) ", re.MULTILINE)
NEED_A_MODEL = {"generate.py"}  # tests/transformers runs it
PRINTS = {
    "build_network.py": r"\[0.0, 5.0, 0.0, 0.0, 2.0\]",
    "classify.py": r"top class 7, with a score of (0.9|1)",
    "delegate.py": r"(?s)alone: [^\n]*class 7.*armpy: [^\n]*class 7.*ran: 200 times",
    "interpreter.py": r"top class 7",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("pictures", "bin"):
        (tmp_path / name).mkdir()
    copies = {"model.tflite": "digits.tflite", "picture.png": "seven.png", "pictures/seven.png": "seven.png"}
    for name, source in copies.items():
        shutil.copy(DATA / source, tmp_path / name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "labels.txt").write_text("\n".join(f"digit {number}" for number in range(10)))
    for name, arguments in (("python", ""), ("armpy", "-m armpy")):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    return tmp_path


def output_of(folder, *command):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def blocks(page, languages):
    return [code for mark, language, code in BLOCK.findall(page.read_text()) if language in languages and not mark]


def for_pages_with(*languages):
    found = {page.name: "\n".join(code) for page in PAGES if (code := blocks(page, languages))}
    return pytest.mark.parametrize("code", found.values(), ids=list(found))


@pytest.mark.parametrize("name", sorted({path.name for path in ROOT.glob("examples/*.py")} - NEED_A_MODEL))
def test_an_example_prints_its_result(folder, name):
    assert re.search(PRINTS.get(name, r"\S"), output_of(folder, sys.executable, f"examples/{name}"))


@for_pages_with("python")
def test_a_pages_python_runs(folder, code):
    output_of(folder, sys.executable, "-c", code)


@for_pages_with("sh", "bash")
def test_a_pages_commands_run(folder, code):
    assert not CHANGES_THE_INSTALLATION.search(code), "put <!-- not run: the reason --> before this block"
    output_of(folder, "bash", "-euo", "pipefail", "-c", code)


def exists(path, anchor):
    if not anchor:
        return path.exists()
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
    return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", BLOCK.sub("", page.read_text()))
    assert [(file, anchor) for file, anchor in links if not exists(page.parent / (file or page.name), anchor)] == []
