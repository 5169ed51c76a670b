"""The report as one HTML page. Its script builds the page from data, with text nodes only, and may load nothing."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from tapedeck.model.verdict import Difference
from tapedeck.report import headlines, wording
from tapedeck.report.escaping import escape_controls
from tapedeck.results.report import CaseReport, Report

_MOST_DIFFERENCES = 50


def render(report: Report) -> str:
    page, style, script = (_read_asset(f"page.{kind}") for kind in ("html", "css", "js"))
    return Template(page).substitute(
        title=escape(escape_controls(report.title)),
        policy=f"default-src 'none'; img-src data:; style-src '{_csp_hash(style)}'; script-src '{_csp_hash(script)}'",
        style=style,
        script=script,
        data=_inert_json(_page_data(report)),
    )


def _inert_json(data: object) -> str:
    """JSON with no `<`, which could end the element that holds it."""
    return wording.JSON_ENCODER.encode(data).decode().replace("<", "\\u003c")


def _page_data(report: Report) -> dict[str, Any]:
    """The data for the page's script. Values are formatted here, since JavaScript's numbers are not exact."""
    return {
        "title": report.title,
        "summary": report.summary,
        "verdicts": headlines.verdicts(report),
        "findings": [_finding_data(headline) for headline in headlines.headlines(report)],
        "unjudged": [[group.verdict, group.reason, group.reach] for group in headlines.unjudged(report)],
        "notes": headlines.notes(report),
        "bands": [{"rule": b.rule, "bounds": b.bounds, "used": b.used, "values": b.values} for b in report.bands],
        "latency": report.latency,
        "table": report.table,
        "cases": [_case_data(case) for case in report.cases],
    }


def _finding_data(headline: headlines.Headline) -> dict[str, Any]:
    finding = headline.finding
    words = {"change": headline.change, "remark": headline.remark, "reach": headline.reach, "effect": headline.impact}
    return words | {name: getattr(finding, name) for name in ("id", "path", "impact", "cases", "place")}


def _case_data(case: CaseReport) -> dict[str, Any]:
    plain = ("id", "route", "verdict", "status", "reason", "split", "milliseconds", "place", "rerun", "curl", "rows")
    data = {name: getattr(case, name) for name in plain} | {
        "differences": [_difference_data(each) for each in case.differences[:_MOST_DIFFERENCES]],
        "more": max(len(case.differences) - _MOST_DIFFERENCES, 0),
    }
    return {name: value for name, value in data.items() if value}


def _difference_data(difference: Difference) -> list[str]:
    return [difference.path, wording.describe_change(difference), wording.remark(difference)]


def _read_asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text(encoding="utf-8")


def _csp_hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
