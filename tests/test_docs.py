"""Check the docs against the product."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import reference
from tapedeck.cli.app import COMMANDS
from tapedeck.demo.shop import PASSWORD_VARIABLE
from tapedeck.model.settings import Settings
from tapedeck.report.commands.explain import CONSTRAINTS
from tapedeck.storage.config.settings import load_settings
from tests.kit import free_port, serve, started_service
from tests.staging.garage import Garage

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_quickstart_runs_as_it_is_written(monkeypatch):
    ports = {written: str(free_port()) for written in ("8000", "8001", "8899")}
    shop = f"{shlex.quote(sys.executable)} -m tapedeck.demo"
    scripts = {
        "client": f"{shop}.client {ports['8899']}",
        "old-build": f"{shop}.shop baseline {ports['8001']}",
        "new-build": f"{shop}.shop careless {ports['8001']}",
    }
    for name, command in scripts.items():
        Path(f"{name}.sh").write_text(f"#!/bin/sh\nexec {command}\n")
        Path(f"{name}.sh").chmod(0o755)
    monkeypatch.setenv(PASSWORD_VARIABLE, "Qs1-elm-bark-7710")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    lines = re.sub("|".join(ports), lambda port: ports[port[0]], read("README.md").split("```sh\n")[1].split("```")[0])
    old = Settings(target=f"http://127.0.0.1:{ports['8000']}", start=f"{shop}.shop baseline {ports['8000']}")
    with started_service(old):
        done = [subprocess.run(shlex.split(line), capture_output=True, text=True) for line in lines.splitlines()]
    assert [each.returncode for each in done] == [0, 0, 0, 1], done
    assert "coupon  null → absent" in done[-1].stdout


def test_the_way_from_staging_to_ci_runs_as_it_is_written(monkeypatch):
    section = read("README.md").partition("## From staging to CI")[2]
    port, garage = free_port(), f"{shlex.quote(sys.executable)} -m tests.staging.garage"
    scripts = {"client": "drive", "old-build": f"serve ci {port}", "new-build": f"serve ci {port} any_car"}
    for name, arguments in scripts.items():
        Path(f"{name}.sh").write_text(f"#!/bin/sh\nexec {garage} {arguments}\n")
        Path(f"{name}.sh").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    on_staging, in_ci = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    with serve(Garage("staging")) as staging:
        script = on_staging.replace("https://staging.example.com", staging.url).replace("8899", str(free_port()))
        subprocess.run(["sh", "-ec", script], check=True)
    assert read(Path("tapedeck.toml").resolve()).count("# [[account]]") == 2
    Path("tapedeck.toml").write_text(section.split("```toml\n")[1].split("```")[0].replace("8001", str(port)))
    done = subprocess.run(["sh", "-ec", in_ci.replace("…", "ci-pass-0001")], capture_output=True, text=True)
    assert done.returncode == 1 and "status  404 → 200" in done.stdout, done


def test_the_reference_has_not_drifted():
    assert read("docs/reference.md") == reference(), "run `make generated`"


def test_every_command_has_an_example():
    examples = re.findall(r"### `(tapedeck [a-z ]+)`.*?```\n(.*?)\n```", reference(), re.DOTALL)
    assert {name.split()[1] for name, _ in examples} == {name for name, _, _ in COMMANDS}
    assert [name for name, example in examples if name not in example] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_page_on_noise_lists_every_kind():
    assert [name for name in CONSTRAINTS if f"`{name}`" not in read("docs/noise.md")] == []


def test_the_rules_page_is_a_valid_settings_file():
    Path("tapedeck.toml").write_text(read("docs/rules.md").split("```toml\n")[1].split("```")[0])
    assert [band.path for band in load_settings().band] == ["$..total", "$.eta"]
