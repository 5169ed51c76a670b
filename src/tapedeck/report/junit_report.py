"""The report as JUnit XML, a test for each case. A difference is a failure, and a transport fault is an error."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tapedeck.report import headlines
from tapedeck.report.escaping import escape_controls
from tapedeck.report.terminal import table_lines
from tapedeck.report.wording import describe_difference
from tapedeck.results.report import CaseReport, Report

_MOST_DIFFERENCES = 100
_TAGS = {"fail": "failure", "blocked": "failure", "error": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    splits = {case.split == "holdout" for case in report.cases} or {False}
    root = Element("testsuites", name="tapedeck", time=f"{report.summary.seconds:.3f}")
    for holdout in sorted(splits):
        cases = [case for case in report.cases if (case.split == "holdout") == holdout]
        _add_suite(root, f"{report.title} (holdout)" if holdout else report.title, cases)
    if report.summary.trouble:
        test = _add_element(root[0], "testcase", name="the whole run", classname=report.title)
        _add_element(test, "error", report.summary.trouble, message=report.summary.trouble.partition("\n")[0])
    table = [line.plain for line in table_lines(report.table)] if report.table else []
    if notes := [*table, *headlines.notes(report)]:
        _add_element(root[0], "system-out", "\n".join(notes))
    for suite in root:
        suite.attrib |= _count_attributes(suite) | {"skipped": str(len(suite.findall("*/skipped")))}
    if len(root) == 1:  # the counts of a holdout are never summed with the others
        root.attrib |= _count_attributes(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add_suite(root: Element, name: str, cases: Sequence[CaseReport]) -> None:
    suite = _add_element(root, "testsuite", name=name, time=_seconds(sum(case.milliseconds for case in cases)))
    for case in cases:
        file, _, line = case.place.rpartition(":")
        attributes = {"time": _seconds(case.milliseconds)} | ({"file": file, "line": line} if file else {})
        test = _add_element(suite, "testcase", name=case.id, classname=case.route, **attributes)
        if case.verdict == "skipped":
            _add_element(test, "skipped", message=case.reason)
        elif case.verdict != "pass":
            lines = list(_failure_lines(case))
            _add_element(test, _TAGS[case.verdict], "\n".join(lines), message="".join(lines[:1]), type=case.verdict)


def _failure_lines(case: CaseReport) -> Iterator[str]:
    yield from filter(None, [case.reason])
    yield from map(describe_difference, case.differences[:_MOST_DIFFERENCES])
    if len(case.differences) > _MOST_DIFFERENCES:
        yield f"… and {len(case.differences) - _MOST_DIFFERENCES:,} more"
    if case.said:
        yield f"the service said: {case.said}"
    yield from (f"{name:7}{command}" for name, command in (("rerun", case.rerun), ("curl", case.curl)) if command)


def _add_element(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    """Add a child element. Control characters are spelled out, since XML cannot hold most of them."""
    child = SubElement(parent, tag, {name: escape_controls(value) for name, value in attributes.items()})
    child.text = escape_controls(text)
    return child


def _count_attributes(element: Element) -> dict[str, str]:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error"}
    return {name: str(len(element.findall(f".//{tag}"))) for name, tag in tags.items()}


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"
