"""The examples in the README, the docs and the docstrings run, and the links lead somewhere."""

import ast
import doctest
import importlib
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import pacbayes
from tests import manual

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
END = "--- end of block ---"
SEEDED = """import random, secrets, subprocess, numpy
secrets.randbits = random.Random(0).getrandbits
numpy.random.seed(0)
"""
PACKAGE = Path(pacbayes.__file__).parent
WITH_EXAMPLES = sorted(p for p in PACKAGE.rglob("*.py") if ">>>" in p.read_text(encoding="utf-8"))


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(text_of(p))], ids=lambda p: p.name
)
def test_page(page, tmp_path):
    """The blocks of one page run in order, in one namespace and one folder.

    An `output` block shows what the block above it prints. A Python block that prints needs one.
    """
    script, blocks = SEEDED, BLOCK.findall(text_of(page))
    for language, code, _ in blocks:
        for extra in re.findall(r"^(?:import|from) (torch|dask)\b", code, re.MULTILINE):
            pytest.importorskip(extra)
            script += "import torch; torch.manual_seed(0)\n" if extra == "torch" else ""
        shell = f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)\n"
        script += (code if language == "python" else shell) + f"print({END!r})\n"
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, "-u", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    for (language, _, shown), printed in zip(blocks, result.stdout.split(END), strict=False):
        if shown or language == "python":
            assert matches(shown, printed), printed


def matches(shown, printed):
    """ "..." stands for any text, and "~0.06" for a number that varies, within a factor of two."""
    pattern = r"\s+".join(map(re.escape, shown.split())).replace(re.escape("..."), ".*?")
    found = re.fullmatch(
        re.sub(r"\\~[\d\\.]*\d", r"([0-9.]*[0-9])", pattern), printed.strip(), re.S
    )
    usual = re.findall(r"~([\d.]*\d)", shown)
    return bool(found) and all(
        1 / 2 <= float(seen) / float(one) <= 2
        for seen, one in zip(found.groups(), usual, strict=True)
    )


@pytest.mark.parametrize("page", ["commands.md", "metrics.md"])
def test_generated_tables_are_current(page):
    text = text_of(ROOT / "docs" / page)
    assert manual.MARKED.search(text)
    assert text == manual.current(text), "Run python -m tests.manual."


def test_a_wrong_output_is_noticed():
    assert matches("at most ~0.06.\n...\nn: 5", "at  most 0.0712.\nmore\nn: 5\n")
    for printed in ("at most 0.2.\nmore\nn: 5", "at most 0.06.\nmore\nn: 50", ""):
        assert not matches("at most ~0.06.\n...\nn: 5", printed)


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda p: str(p.relative_to(PACKAGE)))
def test_docstrings(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    if "torch" in parts:
        pytest.importorskip("torch")
    names = vars(importlib.import_module(".".join(parts).removesuffix(".__init__")))
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for node in ast.walk(ast.parse(text_of(path))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            runner.run(parser.get_doctest(ast.get_docstring(node) or "", dict(names), "", None, 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    prose = re.sub(r"```.*?```|^    .*?$", "", text_of(page), flags=re.DOTALL | re.MULTILINE)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
