import json
from pathlib import Path

from tests.capture.importers.capture_builders import har, har_entry, saved


def test_export_writes_har_and_overwrites_only_when_told(cli):
    cli("import", saved(har(har_entry())), "-o", "t.tape")
    assert cli("export", "t.tape", "-o", "t.har").stdout == "t.har: 1 exchange\n"
    assert json.loads(Path("t.har").read_text())["log"]["entries"][0]["request"]["url"] == "http://shop.test/a"
    assert cli("export", "t.tape", "-o", "t.har").code == 2
    assert cli("export", "t.tape", "-o", "t.har", "--force").code == 0
    assert cli("export", "t.tape", "-o", "t.tape", "--force").code == 2
