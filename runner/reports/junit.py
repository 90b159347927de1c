"""A report as JUnit XML. Unlike pytest's own, it tells an error from a failure inside a test's body."""

import json
import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kubeplace.runner.reports.model import Case, Report, Verdict

_TAGS = frozendict(
    {
        Verdict.FAILED: "failure",
        Verdict.ERROR: "error",
        Verdict.SKIPPED: "skipped",
        Verdict.NOT_RUN: "skipped",
        Verdict.EXPECTED_FAILURE: "skipped",
    }
)
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def render(report: Report) -> str:
    problems = [
        Case(f"kubeplace::problem-{n}", Verdict.ERROR, message=said)
        for n, said in enumerate(report.faults(), 1)
    ]
    cases = [*report.cases, *problems]
    counts = Counter(_TAGS.get(case.verdict) for case in cases)
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name="kubeplace",
        tests=str(len(cases)),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
        time=f"{report.seconds:.3f}",
        timestamp=report.started,
    )
    _add_properties(suite, {"verdict": report.verdict, "target": report.target, **report.versions})
    namesakes = Counter(case.id.partition("::")[2] for case in cases)
    for case in cases:
        _add_case(suite, case, namesakes)
    indent(root)
    # XML has no way to hold most control characters, not even escaped.
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _add_case(suite: Element, case: Case, namesakes: Counter[str]) -> None:
    file, _, name = case.id.partition("::")
    name = case.id if namesakes[name] > 1 else name  # some readers go by the name alone
    classname = file.removesuffix(".py").replace("/", ".")
    element = SubElement(suite, "testcase", classname=classname, name=name, time=f"{case.seconds:.3f}")
    scores = {decision.pod: decision.scores for decision in case.decisions if decision.scores}
    figures = case.figures | ({"scores": scores} if scores else {})
    described = {
        "statement": case.statement,
        "upstream": case.upstream,
        "evidence": case.evidence,
        "profile": case.profile,
        "cause": case.cause,
    }
    _add_properties(
        element, described | {"figures": json.dumps(figures) if figures else None, "rerun": case.rerun}
    )
    if tag := _TAGS.get(case.verdict):
        headline = case.message.partition("\n")[0] or case.verdict
        headline = f"consistent with {case.cause}: {headline}" if case.cause else headline
        SubElement(element, tag, type=case.verdict, message=headline).text = case.details or case.message


def _add_properties(parent: Element, values: dict[str, str | None]) -> None:
    if given := {name: value for name, value in values.items() if value}:
        properties = SubElement(parent, "properties")
        for name, value in given.items():
            SubElement(properties, "property", name=name, value=value)
