"""A result for the tools around a gate: JUnit's XML, a pull request's comment, and flat figures."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from pacbayes._results import Audit, Certificate, Leaderboard, Result, display
from pacbayes._results.gate import strictness
from pacbayes._terminal import printable

# How each JUnit file that pacbayes writes begins.
JUNIT_START = '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="pacbayes"'
_VERDICTS = {True: ": passed", False: ": NOT passed", None: ""}
_LONGEST_PART = 20_000  # Three of them fit in the 65,536 characters of a comment on GitHub.
_LONGEST_KEY = 200  # In bytes. MLflow takes 250 characters, and may make a file's name of them.
_SPELLED = {">=": "_ge_", "<=": "_le_", ">": "_gt_", "<": "_lt_", "@": "_at_"}


def junit(result: Result) -> str:
    """A test case for each requirement, each test of --fail-if, and a gate's strictness."""

    def add(parent: Any, tag: str, text: str = "", **attributes: object) -> Any:
        texts = {key: _for_xml(str(value)) for key, value in attributes.items()}
        element = ElementTree.SubElement(parent, tag, texts)
        element.text = _for_xml(text)
        return element

    cases, summary = list(_cases(result)), result._summary()
    name = ".".join(filter(None, ["pacbayes", result.provenance.name]))
    counts = {"tests": str(len(cases)), "failures": str(sum(failed for *_, failed in cases))}
    root = ElementTree.Element("testsuites", {"name": "pacbayes", **counts})
    suite = add(root, "testsuite", name=name, **counts, errors=0, skipped=0, time=0)
    for test, line, failed in cases:
        case = add(suite, "testcase", classname=name, name=test, time=0)
        if failed:
            add(case, "failure", line, message=line)
        add(case, "system-out", line)
    add(suite, "system-out", display.summary_text(summary))
    ElementTree.indent(root)
    return f"{JUNIT_START.splitlines()[0]}\n{ElementTree.tostring(root, encoding='unicode')}\n"


def _cases(result: Result) -> Iterator[tuple[str, str, bool]]:
    """Each case's name, the line that says how it came out, and whether it failed."""
    parts = [result]
    if isinstance(result, Audit) and result.certificate is not None:
        parts = [result.certificate, result._apart()]
    for part in parts:
        lines = iter(part._summary().gate)
        for one in part.requirements:
            yield str(one), next(lines), one.status != "met"
        for one in part.fail_if:
            yield f"fail if {one}", next(lines), one.status == "met"
    if result.strict:
        failure = " ".join([*strictness(result.strict, result.warnings), *result.warnings])
        yield "strict", failure or "The gate rests on no --assume.", bool(failure)


def _for_xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text, keep="\n"))


def comment(result: Result) -> str:
    """Markdown that starts with the verdict, and has its assumptions folded away."""
    summary = result._summary()
    title = f"### {summary.title}{_VERDICTS[result.passed]}"
    gate = display.bullets([*summary.gate, *(f"Warning: {text}" for text in summary.cautions)])
    _, claims = display.summary_markdown(replace(summary, gate=())).split("\n\n", 1)
    details = display.record_markdown(result, replace(summary, cautions=()), folded=True)
    parts = [title, *(_shortened(part.strip()) for part in (gate, claims) if part), details]
    # GitHub notifies "@name" even if the sign is escaped, but not across a space of no width.
    return re.sub(r"(?<![^\W_])\\@", r"\g<0>&#8203;", "\n\n".join(parts))


def _shortened(markdown: str) -> str:
    if len(markdown) <= _LONGEST_PART:
        return markdown
    kept = markdown[:_LONGEST_PART].rpartition("\n")[0]
    return f"{kept}\n\nThe rest is too long for a comment. The report under --out has it."


def flat(result: Result) -> dict[str, float]:
    """The figures under keys of plain characters. Keys that would be alike get a hash each."""
    figures = {path: float(value) for path, value in _figures(result) if value is not None}
    keys = {path: ".".join(map(_plain, path)) for path in figures}
    uses = Counter(key.casefold() for key in keys.values())
    for path, key in keys.items():
        if uses[key.casefold()] > 1 or len(key.encode()) > _LONGEST_KEY:
            digest = hashlib.sha256(ascii(path).encode()).hexdigest()[:12]
            keys[path] = f"{key.removesuffix(path[-1])[:45]}{digest}.{path[-1]}"
    return {keys[path]: value for path, value in figures.items()}


def _plain(name: str) -> str:
    return re.sub(r"[<>]=?|^\.|[^\w.-]", lambda sign: _SPELLED.get(sign[0], "_"), name) or "_"


def _figures(result: Result) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each figure, after the names that lead to it."""

    def fields(holder: Any, names: str, *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
        return (((*path, name), getattr(holder, name, None)) for name in names.split())

    yield from fields(result, "passed delta n")
    for one in result.requirements:
        yield ("require", str(one), "met"), one.status == "met"
        yield from fields(one, "bound", "require", str(one))
    for one in result.fail_if:
        yield ("fail-if", str(one), "failed"), one.status == "met"
        yield from fields(one, "bound", "fail-if", str(one))
    if isinstance(result, Certificate):
        yield ("observed",), result.empirical
        yield from fields(result, "bound")
        yield from fields(result.comparison, "lower upper")
    elif isinstance(result, Audit):
        yield from fields(result.choice, "threshold")
        yield from fields(result.certificate, "bound", "certificate")
        for claim in result.claims:
            place = [] if claim.subgroup is None else [claim.subgroup]
            yield from fields(claim, "n observed lower upper", claim.metric, *place)
    elif isinstance(result, Leaderboard):
        for model in result.models:
            yield from fields(model, "observed lower upper best_rank worst_rank", model.name)
