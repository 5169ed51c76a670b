"""The tapedeck commands of the CI examples, run as their jobs would run them."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.kit import case, serve, suite, write_suite

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("file", "number", "count"),
    [("github-actions.yml", "SHARD", "SHARDS"), ("gitlab-ci.yml", "CI_NODE_INDEX", "CI_NODE_TOTAL")],
)
def test_the_jobs_replay_each_shard_and_merge_them(cli, file, number, count):
    lines = (EXAMPLES / file).read_text().splitlines()
    steps = (line.strip().removeprefix("- ").removeprefix("run: ") for line in lines)
    replay, merge = (step.removeprefix("tapedeck ") for step in steps if step.startswith("tapedeck "))
    write_suite(suite(case(), case(seq=2), case(seq=3)), Path("tapes/shop"))
    with serve(lambda _: "") as server:
        cli("init", "--target", server.url)
        for shard in (1, 2):
            assert cli(*shlex.split(Template(replay).substitute({number: shard, count: 2}))).code == 0
    outcome = cli(*(each for word in shlex.split(merge) for each in list(Path().glob(word)) or [word]))
    assert outcome.code == 0 and "3 passed" in outcome.stdout and Path("report.html").exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", EXAMPLES / "github-actions.yml"], check=False).returncode == 0


def test_the_hook_that_starts_the_service_leaves_the_environment_of_pre_commit():
    hooks = yaml.safe_load((EXAMPLES.parent / ".pre-commit-hooks.yaml").read_text())
    (entry,) = (hook["entry"] for hook in hooks if hook["id"] == "tapedeck-fast")
    tapedeck = Path("hook env/bin/tapedeck").absolute()
    tapedeck.parent.mkdir(parents=True)
    tapedeck.write_text('#!/bin/sh\nprintf "%s\\n" "$PATH" "${VIRTUAL_ENV-none}" "$@"\n')
    tapedeck.chmod(0o755)
    activated = {"PATH": f"{tapedeck.parent}:{os.defpath}", "VIRTUAL_ENV": str(tapedeck.parents[1])}
    output = subprocess.check_output([*shlex.split(entry), "my suite"], env=activated, text=True)
    assert output.splitlines() == [os.defpath, "none", "replay", "--tag", "fast", "my suite"]
