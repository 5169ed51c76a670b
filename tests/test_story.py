"""End to end: record concurrent clients with expiring tokens, then replay on other data without the recording key."""

import base64
import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from uuid import uuid4

from tapedeck.storage.suite.folder import read_suite
from tests.capture.record.recorder_setup import ask, recording
from tests.curate.reduce.shop_traffic import jwt
from tests.kit import response, serve

STAGING = {501: {"id": 501, "name": "Attic", "kit": ["screen", "board"]}, 502: {"id": 502, "name": "Cellar", "kit": []}}
SEEDED = {1: {"id": 1, "name": "Lobby", "kit": []}, 2: {"id": 2, "name": "Garden", "kit": []}}
CLIENTS, VISITS = 4, 8

RULES = """
[[seed]]
resource = "rooms"
recorded = 501
seeded = 1

[[seed]]
resource = "rooms"
recorded = 502
seeded = 2

[[exclude]]
route = "GET /archive"
reason = "only staging has an archive"
"""


class Rooms:
    """A booking service. It accepts only unexpired tokens of its identity provider. A file named `reset` empties it."""

    def __init__(self, rooms, first_id):
        self.rooms, self.careless = rooms, False
        self.tokens, self.lock = set(), threading.Lock()
        self.bookings, self.ids = {}, count(first_id)

    def issue(self, subject, lifetime):
        claims = {"iss": "https://id.test", "sub": subject, "role": "member", "jti": uuid4().hex}
        self.tokens.add(token := jwt(**claims, exp=int(time.time()) + lifetime))
        return token

    def __call__(self, request):
        with self.lock:
            if Path("reset").exists():
                Path("reset").unlink()
                self.bookings.clear()
            token = request.header("authorization").removeprefix("Bearer ")
            if token not in self.tokens or expiry(token) < time.time():
                return response({"error": "invalid token"}, 401)
            line = f"{request.method} {request.target}"
            return self.answer(line, request.body) or response({"error": "not found"}, 404)

    def answer(self, line, body):
        number = int((re.findall(r"\d+", line) or [0])[0])
        if line.startswith("GET /rooms/"):
            return self.rooms.get(number)
        if line == "GET /archive":
            return self.rooms is STAGING and {"years": 3}
        if line == "POST /bookings" and (sent := json.loads(body))["room_id"] in self.rooms:
            booking = sent | {"id": next(self.ids), "state": "held", "made": datetime.now(UTC).isoformat()}
            self.bookings[booking["id"]] = booking
            return response(booking, 201)
        if booking := self.bookings.get(number):
            booking["state"] = "confirmed" if line.endswith("/confirm") else booking["state"]
            return {key: value for key, value in booking.items() if value is not None or not self.careless}
        return None


def expiry(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]


def run_client(run, service, number):
    def send(line, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        answer = ask(run, line, body and json.dumps(body), headers)
        return answer.status, json.loads(answer.body)

    for visit in range(VISITS):
        room, rare = 501 + visit % 2, (number, visit) == (2, 5)
        token = service.issue(str(number), lifetime=-5)
        assert send(f"GET /rooms/{room}")[0] == 401
        token = service.issue(str(number), lifetime=60)
        send("GET /archive" if (number, visit) == (1, 7) else f"GET /rooms/{room}")
        _, booking = send("POST /bookings", {"room_id": room, "guests": None if rare else 4})
        send(f"POST /bookings/{booking['id']}/confirm")
        assert send(f"GET /bookings/{booking['id']}")[1]["state"] == "confirmed"


def test_a_suite_recorded_on_staging_gates_ci_with_other_data(cli, monkeypatch):
    staging = Rooms(STAGING, first_id=9000)
    with serve(staging) as server, recording(server.url) as run, ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda number: run_client(run, staging, number), range(CLIENTS)))
    reduced = cli("reduce", "t.tape", "-o", "suite")
    assert f"{CLIENTS * VISITS * 5} exchanges in" in reduced.stdout
    assert re.search(r"room +50[12], 50[12]", reduced.stdout)
    assert "needs calibration" in reduced.stdout
    assert len(read_suite(Path("suite")).cases) < CLIENTS * VISITS * 5 / 4
    stored = "".join(path.read_text() for path in Path("suite").glob("*.json"))
    assert not any(token.rpartition(".")[2] in stored for token in staging.tokens)

    shutil.rmtree(".tapedeck")
    ci = Rooms(SEEDED, first_id=1)
    monkeypatch.setenv("CI_TOKEN", ci.issue("ci", lifetime=600))
    supply = '[[supply]]\nrole = "member"\nvariable = "CI_TOKEN"\n'
    with serve(ci) as server:
        on_ci = "suite", "--target", server.url, "--reset", "touch reset"
        Path("tapedeck.toml").write_text(supply)
        unmapped = cli("calibrate", *on_ci)
        assert unmapped.code == 1, unmapped
        assert "no case creates room 501" in unmapped.stdout
        assert "the baseline's data has no /archive" in unmapped.stdout

        Path("tapedeck.toml").write_text(supply + RULES)
        calibrated = cli("calibrate", *on_ci)
        assert calibrated.code == 0, calibrated
        assert "$.kit is a list of many" in calibrated.stdout.partition("lost")[2]

        shutil.rmtree(".tapedeck")
        same = cli("replay", *on_ci)
        assert same.code == 0, same
        assert "1 skipped" in same.stdout

        ci.careless = True
        changed = cli("replay", *on_ci)
        assert changed.code == 1
        assert re.search(r"\$\.guests +null → absent", changed.stdout)
