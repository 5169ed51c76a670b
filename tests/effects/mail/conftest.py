"""A calibrated suite of the club. Its mail server and its SMS provider run only while it is recorded."""

import os
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

import tapedeck
from tests.effects.mail import club
from tests.kit import NO_SYSTEM_CAS, free_port, serve


@contextmanager
def recording(mail_url, sms_url="", settings=""):
    """Record a club that is started elsewhere. The settings of its fixed ports last only for the block."""
    mail_port, sms_port = free_port(), free_port()
    text = f'[[dependency]]\nname = "MAIL"\nurl = "{mail_url}"\nport = {mail_port}\n{settings}\n'
    if sms_url:
        text += f'[[dependency]]\nname = "SMS"\nurl = "{sms_url}"\nport = {sms_port}\n'
    Path("tapedeck.toml").write_text(text)
    variables = {
        "DEPENDENCY_MAIL_HOST": "127.0.0.1",
        "DEPENDENCY_MAIL_PORT": str(mail_port),
        "DEPENDENCY_SMS_URL": f"http://127.0.0.1:{sms_port}",
    }
    with (
        patch.dict(os.environ, variables),
        club.running(club.Club()) as target,
        tapedeck.recording("t.tape", target=target) as url,
    ):
        yield url
    Path("tapedeck.toml").unlink()


def replay(*traits, **options):
    return tapedeck.replay_suite("suite", app_factory=lambda: club.Club(*traits), **options)


def changes(report):
    return {(difference.path, difference.kind) for case in report.cases for difference in case.differences}


@pytest.fixture(scope="session")
def recorded_club(tmp_path_factory):
    folder = tmp_path_factory.mktemp("club")
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TAPEDECK_")}
    with chdir(folder), patch.dict(os.environ, clean | NO_SYSTEM_CAS | {"TAPEDECK_KEY": "24" * 32}, clear=True):
        with club.mailbox() as box, serve(lambda _: {"sent": True}) as sms, recording(box.url, sms.url) as url:
            club.drive(url, box, sms)
        tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
        tapedeck.calibrate_suite("suite", app_factory=club.Club)
    return folder


@pytest.fixture
def suite(recorded_club, monkeypatch, skip_time):
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 1.0)  # the wait for a mail that is missing
    monkeypatch.setenv("TAPEDECK_KEY", "24" * 32)
    shutil.copytree(recorded_club, ".", dirs_exist_ok=True)
    with patch.dict(os.environ, NO_SYSTEM_CAS):
        yield Path("suite")
