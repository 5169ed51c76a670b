"""A rowing club on any of the three engines. Its traits change what it stores, and never what it answers."""

import hashlib
import json
import os
import threading
import time
import uuid
from datetime import UTC, datetime
from http import HTTPStatus

import sqlalchemy as sql

import tapedeck
from tests import kit
from tests.curate.calibrate.kit import record
from tests.database_servers import connect

EMAIL, PASSWORD = "rower.planted@mail.test", "Rw4-oar-heron-7719"
_ID = {"primary_key": True, "autoincrement": True}

SCHEMA = sql.MetaData()
MEMBERS = sql.Table(
    "members",
    SCHEMA,
    sql.Column("id", sql.Integer, **_ID),
    sql.Column("email", sql.String(99)),
    sql.Column("password", sql.String(99)),
    sql.Column("changed", sql.String(40)),
    sql.Column("seen", sql.Integer),
)
BOATS = sql.Table("boats", SCHEMA, sql.Column("id", sql.Integer, **_ID), sql.Column("trips", sql.Integer))
TRIPS = sql.Table(
    "trips",
    SCHEMA,
    sql.Column("id", sql.String(36), primary_key=True),
    sql.Column("member", sql.Integer),
    sql.Column("state", sql.String(9)),
    sql.Column("note", sql.String(99)),
)
SEATS = sql.Table(
    "seats",
    SCHEMA,
    sql.Column("id", sql.Integer, **_ID),
    sql.Column("trip", sql.String(36)),
    sql.Column("side", sql.String(9)),
)
LOG = sql.Table("log", SCHEMA, sql.Column("line", sql.String(99)))
PULSE = sql.Table("pulse", SCHEMA, sql.Column("id", sql.Integer, **_ID), sql.Column("beats", sql.Integer))

MIGRATIONS = {
    "new index": "CREATE INDEX seats_by_side ON seats (side)",
    "new table": "CREATE TABLE awards (title varchar(9))",
    "new column": "ALTER TABLE trips ADD COLUMN weather varchar(9) DEFAULT 'calm'",
    "no notes": "ALTER TABLE trips DROP COLUMN note",
}


def fill(url):
    with connect(url) as database:
        SCHEMA.create_all(database)
        database.execute(BOATS.insert(), [{"trips": 10}, {"trips": 20}])
        database.execute(PULSE.insert(), {"beats": 0})
    return url


class Club:
    """It is a handler for `kit.serve`, and `wsgi` is the same as an app."""

    def __init__(self, url, *traits):
        self.url, self.traits = url, traits
        self.ended = threading.Event()
        self._threads = []
        with connect(url) as database:
            for trait in MIGRATIONS.keys() & traits:
                database.exec_driver_sql(MIGRATIONS[trait])
        self._in_background(self._beat)

    def close(self):
        self.ended.set()
        for thread in self._threads:
            thread.join()

    def wsgi(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        answer = self(kit.request(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}", body))
        start_response(f"{answer.status} {HTTPStatus(answer.status).phrase}", list(answer.headers))
        return [answer.body]

    def __call__(self, request):
        sent = json.loads(request.body or "{}")
        with connect(self.url) as database:
            match request.method, *request.path.split("/")[1:]:
                case "POST", "members":
                    return kit.response(self._join(database, sent), 201)
                case "PUT", "members", member:
                    return kit.response(self._set_password(database, int(member), sent))
                case "POST", "trips":
                    return kit.response(self._go_rowing(database, sent), 201)
                case "DELETE", "trips", trip:
                    return kit.response(self._cancel(database, trip))
            if "reads write" in self.traits:
                database.execute(LOG.insert(), {"line": "looked"})
            return kit.response({"boats": database.scalars(sql.select(BOATS.c.id).order_by(BOATS.c.id)).all()})

    def _join(self, database, sent):
        row = {"email": sent["email"], "password": _hashed(sent["password"]), "changed": _now()}
        made = database.execute(MEMBERS.insert(), row | {"seen": int(time.time())})
        return {"id": made.inserted_primary_key[0]}

    def _set_password(self, database, member, sent):
        row = {"password": _hashed(sent["password"]), "changed": _now(), "seen": int(time.time())}
        if "password not stored" in self.traits:
            del row["password"]
        if "stale stamp" in self.traits:
            del row["changed"]
        if "slow" in self.traits:
            time.sleep(1.1)
            row["seen"] = int(time.time())
        database.execute(MEMBERS.update().where(MEMBERS.c.id == member), row)
        return {"id": member}

    def _go_rowing(self, database, sent):
        trip = {"id": str(uuid.uuid4()), "member": sent["member"], "state": "planned", "note": sent.get("note")}
        if "no notes" in self.traits:
            del trip["note"]
        if "empty for null" in self.traits:
            trip["note"] = trip["note"] or ""
        database.execute(TRIPS.insert(), trip)
        sides = ["starboard", "port"] if "other order" in self.traits else ["port", "starboard"]
        database.execute(SEATS.insert(), [{"trip": trip["id"], "side": side} for side in sides])
        self._count_trip(database, sent["boat"])
        if "job lost" not in self.traits:
            self._in_background(self._confirm, trip["id"])
        return {"id": trip["id"]}

    def _count_trip(self, database, boat):
        trips = BOATS.c.trips + 1
        if "reads then writes" in self.traits:
            trips = database.scalar(sql.select(BOATS.c.trips).where(BOATS.c.id == boat)) + 1
            time.sleep(0.4)
        database.execute(BOATS.update().where(BOATS.c.id == boat).values(trips=trips))

    def _cancel(self, database, trip):
        if "no cascade" not in self.traits:
            database.execute(SEATS.delete().where(SEATS.c.trip == trip))
        database.execute(TRIPS.delete().where(TRIPS.c.id == trip))
        database.execute(LOG.insert(), [{"line": "cancelled"}] * (2 if "logs twice" in self.traits else 1))
        return {}

    def _confirm(self, trip):
        time.sleep(0.6 if {"slow", "slow job"} & set(self.traits) else 0.05)
        self._write(TRIPS.update().where(TRIPS.c.id == trip).values(state="confirmed"))

    def _beat(self):
        while not self.ended.wait(0.1):
            self._write(PULSE.update().values(beats=PULSE.c.beats + 1))

    def _write(self, statement):
        try:
            with connect(self.url) as database:
                database.execute(statement)
        except sql.exc.DBAPIError:  # the run is over, and its copy is gone
            self.ended.set()

    def _in_background(self, work, *arguments):
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()


def _hashed(password):
    salt = os.urandom(8).hex()
    return f"{salt}${hashlib.sha256((salt + password).encode()).hexdigest()}"


def _now():
    return datetime.now(UTC).isoformat(timespec="microseconds")


def client(call):
    member = json.loads(call("POST /members", {"email": EMAIL, "password": PASSWORD}).body)["id"]
    call("GET /boats")
    trip = json.loads(call("POST /trips", {"member": member, "boat": 1, "note": "at dawn"}).body)["id"]
    call("POST /trips", {"member": member, "boat": 2})
    call(f"PUT /members/{member}", {"password": PASSWORD[::-1]})
    call(f"DELETE /trips/{trip}")


def make_suite(staging):
    """Record the client on that database, and reduce all of it to the folder `suite`."""
    club = Club(staging)
    with kit.serve(club) as service:
        record(service.url, client)
    club.close()
    tapedeck.reduce_tapes("traffic.tape", "suite", keep_all=True)


def build(fixtures, *traits):
    """The options for a club in this process, which finds its database in the environment."""
    return {"app_factory": lambda: Club(os.environ["DATABASE_URL"], *traits).wsgi, "database": fixtures}


def findings(report):
    return [(finding.path, len(finding.cases)) for finding in report.findings]
