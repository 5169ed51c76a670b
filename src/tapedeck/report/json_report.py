"""The report for programs, and the way back from its file."""

from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct

from tapedeck.errors import FileError
from tapedeck.report.wording import JSON_ENCODER
from tapedeck.results.report import FORMAT, Report
from tapedeck.suite.json_file import read_bytes

_HINT = "give a file that --report-json wrote"


class _Versioned(Struct):
    format: int


def render(report: Report) -> str:
    return msgspec.json.format(JSON_ENCODER.encode(report)).decode() + "\n"


def read_report(path: Path) -> Report:
    data = read_bytes(path)
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).format) != FORMAT:
            raise FileError(f"{path}: the report has format {version}, and this tapedeck reads format {FORMAT}", _HINT)
        return msgspec.json.Decoder(Report, float_hook=Decimal).decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FileError(f"{path}: not a JSON report: {error}", _HINT) from None
