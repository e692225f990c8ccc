import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import pytest

from pacbayes import _results as c
from pacbayes._remarks import Remark
from pacbayes._report import render
from pacbayes._report.certificate import margin_parts
from tests.certificates.samples import certificates

CERTIFICATES = certificates()
SECTIONS = {"comparison", "limits", "margin", "forecast", "budget", "assumptions", "provenance"}
NAME = "</p><script>document.title='x'</script><img src=x>{{ 7*7 }}" + "W" * 90
BROWSER = os.environ.get("PACBAYES_CHROMIUM") or shutil.which("chromium")


@pytest.fixture
def page(tmp_path):
    """A report in which every text from a user is markup."""
    certificate = CERTIFICATES["staged"]
    scope = dataclasses.replace(certificate.scope, predictor=NAME, quantity=NAME, units=NAME)
    claim = scope.sentence(certificate.bound, certificate.empirical, certificate.delta)
    certificate = c.annotate(
        dataclasses.replace(certificate, scope=scope, claim=claim),
        data=[c.DataFile(name=NAME, sha256="a" * 64)],
        model_sha256="b" * 64,
        warnings=[Remark("", NAME)],
        notes=[Remark("", NAME)],
    )
    (tmp_path / "report.html").write_text(render(certificate), encoding="utf-8")
    return tmp_path / "report.html"


@pytest.fixture
def chromium(tmp_path):
    if not BROWSER:
        pytest.skip("install chromium, or name it in PACBAYES_CHROMIUM")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def run(*arguments):
        command = [BROWSER, *flags, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    return run


@pytest.mark.parametrize("certificate", CERTIFICATES.values(), ids=CERTIFICATES)
def test_every_kind_has_every_section(certificate):
    text = render(certificate)
    assert set(re.findall(r'<section[^>]* id="(\w+)"', text)) >= SECTIONS
    assert certificate.claim in html.unescape(text)
    assert not re.search(r"https?:|<script|<link|src=|\bnan\b", text)
    low, high = certificate.scope.range
    margin = sum(size for _, size in margin_parts(certificate)) * (high - low)
    assert margin == pytest.approx(abs(certificate.bound - certificate.empirical))
    assert (
        certificate.evidence.forecast(certificate.method, certificate.delta, 10)
        <= certificate.evidence.forecast(certificate.method, certificate.delta, 2)
        <= certificate.evidence.forecast(certificate.method, certificate.delta, 1)
    )


@pytest.mark.parametrize("width", [320, 1200])
def test_in_a_browser_names_stay_text_and_nothing_overflows(page, chromium, width):
    probe = page.with_name("probe.html")
    probe.write_text(
        f"""<iframe src="report.html" width="{width}" onload="
            const page = this.contentDocument, root = page.documentElement;
            document.body.textContent = JSON.stringify({{
              title: page.title,
              claim: page.querySelector('.claim').textContent,
              injected: page.querySelectorAll('script, img').length,
              overflow: root.scrollWidth - root.clientWidth,
              bars: [...page.querySelectorAll('#comparison i')].map(bar => bar.offsetWidth),
              columns: [...page.querySelectorAll('.histogram i')].map(bar => bar.offsetHeight),
            }})"></iframe>"""
    )
    dom = chromium("--allow-file-access-from-files", "--dump-dom", probe.as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["injected"], seen["overflow"]) == ("Risk certificate", 0, 0)
    assert NAME in seen["claim"]
    assert 1 < seen["bars"][0] < seen["bars"][1] < seen["bars"][2]
    assert max(seen["columns"]) > 100


def test_it_prints_on_few_pages(page, chromium):
    chromium(f"--print-to-pdf={page.with_suffix('.pdf')}", page.as_uri())
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.with_suffix(".pdf").read_bytes())) <= 3


def test_the_command(cli, tmp_path):
    (tmp_path / "certificate.json").write_text(CERTIFICATES["score"].to_json())
    for options, name in [
        ((), "report.html"),
        (("--out", tmp_path / "elsewhere"), "elsewhere/report.html"),
        (("--out", tmp_path / "named.html"), "named.html"),
    ]:
        assert cli("report", tmp_path / "certificate.json", *options).code == 0
        assert (tmp_path / name).read_text(encoding="utf-8") == render(CERTIFICATES["score"])
    assert cli("report", tmp_path, "--markdown").out == CERTIFICATES["score"].to_markdown()
