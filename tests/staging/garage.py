"""A garage on two sets of data, and its customers' traffic.

usage: python -m tests.staging.garage serve staging|ci PORT [FAULT] | drive
"""

import json
import os
import secrets
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

from tests.kit import response, serve
from tests.real.rig import Client

STAGING_USERS = {"ines.roth@corp-mail.de": "Stg-plum-4471-x", "omar.kaya@corp-mail.de": "Stg-fern-9902-y"}
CI_USERS = {"one@ci.test": "ci-pass-0001", "two@ci.test": "ci-pass-0001"}
ACCOUNTS = "".join(f'[[account]]\nlogin = "{login}"\nsecret = "CI_PASSWORD"\n' for login in CI_USERS)
DECLINED, GOOD = "4000000000000002", "4242 4242 4242 4242"


class Garage:
    """Staging has six cars a user, with ids in the thousands, and CI has two. Services get new ids in each run."""

    def __init__(self, data, fault="", *, days_ahead=0, cars_each=2):
        is_staging = data == "staging"
        self.users, self.fault, self.days_ahead = STAGING_USERS if is_staging else CI_USERS, fault, days_ahead
        first, count = (7001, 12) if is_staging else (1, cars_each * 2)
        states = ("ready", "sold") if is_staging else ("sold", "ready")
        self.cars = {first + n: (list(self.users)[n % 2], states[n // 2 % 2]) for n in range(count)}
        self.services = [f"svc_{secrets.token_hex(8)}" for _ in range(6 if is_staging else 2)]
        self.shelves = ["tyres", "lamps"] if is_staging else ["fixture"]
        self.tokens, self.bookings = {}, []

    def __call__(self, request):
        now = time.time() + self.days_ahead * 86400
        status, body = self.answer(request, now)
        return response(body, status, {"Date": formatdate(now, usegmt=True)})

    def answer(self, request, now):
        path, _, query = request.target.partition("?")
        sent = json.loads(request.body or "{}")
        if path == "/login":
            if self.users.get(sent["email"]) != sent["password"]:
                return 401, {"error": "wrong login"}
            token, ttl = secrets.token_hex(16), sent.get("ttl", 900)
            self.tokens[token] = sent["email"], now + ttl
            return 200, {"token": token, "expires_in": ttl}
        user, expiry = self.tokens.get(request.header("authorization").removeprefix("Bearer "), ("", 0))
        if not user or (expiry < now and self.fault != "no_expiry"):
            return 401, {"error": "log in"}
        match path.split("/")[1:]:
            case ["cars"]:
                return 200, [self.car(number) for number, (owner, _) in self.cars.items() if owner == user]
            case ["cars", number]:
                owner, _ = self.cars.get(int(number), ("", ""))
                return (200, self.car(int(number))) if owner == user or (owner and self.fault == "any_car") else _GONE
            case ["services"]:
                start = 3 * (int(query.removeprefix("page=")) - 1)
                return 200, [{"id": each, "minutes": 30} for each in self.services[start : start + 3]]
            case ["bookings"]:
                return self.book(user, sent, now)
            case ["shelves"]:
                return 200, [{"name": name} for name in self.shelves]
            case ["shelves", name, "parts"] if name in self.shelves:
                return 200, {"count": 2}
            case ["archive"] if self.users is STAGING_USERS:
                return 200, {"years": 3}
            case ["reviews"]:
                return self.refusal, {"error": "stars are 1 to 5"}
        return _GONE

    @property
    def refusal(self):
        return 422 if self.fault == "status_422" else 400

    def car(self, number):
        return {"id": number, "state": self.cars[number][1]}

    def book(self, user, sent, now):
        if self.cars.get(sent["car_id"]) != (user, "ready") or sent["service_id"] not in self.services:
            return self.refusal, {"error": "no such car or service"}
        if sent["day"] <= datetime.fromtimestamp(now, UTC).date().isoformat():
            return self.refusal, {"error": "the day has passed"}
        if sent["card_number"] == DECLINED:
            return 402, {"error": "declined"}
        self.bookings.append(sent)
        return 201, {"id": len(self.bookings), "car_id": sent["car_id"], "day": sent["day"]}


_GONE = 404, {"error": "not found"}


def drive(call, more=lambda _: None):
    for number, (email, password) in enumerate(STAGING_USERS.items()):
        call.headers.pop("Authorization", None)
        call("POST", "/login", 401, {"email": email, "password": "Not-it-5521-z"})
        token = call("POST", "/login", 200, {"email": email, "password": password}).json["token"]
        call.headers["Authorization"] = f"Bearer {token}"
        call("GET", f"/cars/{7001 + number}")
        call("GET", f"/cars/{7002 - number}", 404)
        call("GET", "/cars/999999", 404)
        car = [each for each in call("GET", "/cars").json if each["state"] == "ready"][-1]
        call("GET", "/services?page=1")
        service = call("GET", "/services?page=2").json[number]
        day = str(datetime.now(UTC).date() + timedelta(days=3))
        booking = {"car_id": car["id"], "service_id": service["id"], "day": day, "card_number": GOOD}
        call("POST", "/bookings", 400, booking | {"day": "2020-01-01"})
        call("POST", "/bookings", 402, booking | {"card_number": DECLINED})
        call("POST", "/bookings", 201, booking)
    more(call)


if __name__ == "__main__":
    if sys.argv[1] == "drive":
        drive(Client(os.environ["RECORDER_URL"]))
    else:
        with serve(Garage(sys.argv[2], *sys.argv[4:]), int(sys.argv[3])):
            threading.Event().wait()
