"""Meilisearch rig: Rust; every write is a background task that the client polls; ISO durations, NDJSON, derived keys.

Needs micromamba.

Positions assume that each task is done by its first poll, which comes after half a second (a task takes 10 to 100 ms).

True differences, old -> new:
  #4                            version and commit
  #5, 8, 27, 30, 33, 37, 45     a write's receipt: uid -> taskUid; some types are renamed
  #6, 9, 28, 31, 34, 38, 41, 46  a task: canceledBy and error added; types and details renamed
  #7, 24                        an error's message (#7), code and link (#24)
  #10, 11                       an index loses name; settings are added
  #14-16, 36                    a bare list -> {results, offset, limit, total}
  #17-19                        keys: uid and name added, 72 -> 64 characters
  #20-23, 25, 35                searches: nbHits -> estimatedTotalHits
BORDERLINE: #40, databaseSize, which is steady within a version but only a size on disk.
Noise: times, durations, processingTimeMs, API keys.
"""

import json
import time

from tests.real import rig

NAME = "meilisearch"
VERSIONS = {"old": "0.27.1", "new": "1.5.1"}
READY_PATH = "/health"
MASTER, WRONG = "Ms5-master-otter-4471-c0ffee", "Ms5-wrong-0000-0000"
EMAIL = "bob.planted@example.com"
SECRETS = [MASTER, WRONG, EMAIL]  # drive() adds the keys that Meilisearch mints
PREEXISTING = {"MASTER": MASTER}
CHANGED = {*range(4, 12), *range(14, 26), 27, 28, 30, 31, *range(33, 39), 41, 45, 46}
BORDERLINE = {40}

FIRST_POLL, NEXT_POLL = 0.5, 0.5  # seconds; meilisearch_eager.py sets those of the official clients
KINDS = ["green", "black", "oolong"]
TEAS = [
    {"id": n, "name": f"{KINDS[n % 3].title()} tea {n}", "kind": KINDS[n % 3], "price": n * 1.25} for n in range(1, 8)
]


def install(which):
    label = f"{NAME}-{VERSIONS[which]}"
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", rig.CACHE / label]
    return rig.install_once(label, [*create, f"meilisearch={VERSIONS[which]}"])


def serve(env, port, tmp):
    flags = ["--no-analytics", "--env", "production", "--http-addr", f"127.0.0.1:{port}", "--log-level", "WARN"]
    argv = [env / "bin/meilisearch", *flags, "--max-indexing-memory", "200MiB"]
    rig.run(argv, cwd=tmp, env=rig.bare_env(tmp, MEILI_MASTER_KEY=MASTER))


def drive(call):
    call.headers["Origin"] = "https://admin.shop.test"  # a dashboard in a browser

    def api(method, path, expect=200, body=None, key=MASTER, kind="application/json"):
        headers = {"Authorization": f"Bearer {key}"} | ({"Content-Type": kind} if body else {})
        return getattr(call(method, path, expect, body, headers=headers), "json", None)

    def write(method, path, body=None, outcome="succeeded", **how):
        task = api(method, path, 202, body, **how)
        uid = task.get("taskUid", task.get("uid"))
        time.sleep(FIRST_POLL)
        while (task := api("GET", f"/tasks/{uid}"))["status"] in ("enqueued", "processing"):
            time.sleep(NEXT_POLL)
        assert task["status"] == outcome, task

    def search(expect=200, **query):
        return api("POST", "/indexes/teas/search", expect, query, key)

    call("GET", "/health")
    call("GET", "/indexes", 401)
    api("GET", "/indexes", 403, key=WRONG)
    api("GET", "/version")
    write("POST", "/indexes", {"uid": "teas", "primaryKey": "id"})
    api("POST", "/indexes", 400, {"uid": "no spaces"})
    write("POST", "/indexes/teas/documents", TEAS)
    api("GET", "/indexes/teas")
    api("GET", "/indexes/teas/settings")
    api("GET", "/indexes/teas/documents/3")
    api("GET", "/indexes/teas/documents/99", 404)
    for offset in range(0, len(TEAS), 3):
        api("GET", f"/indexes/teas/documents?limit=3&offset={offset}")

    grant = {"description": "shop front", "actions": ["search"], "indexes": ["teas"]}
    key = api("POST", "/keys", 201, grant | {"expiresAt": "2031-03-01T00:00:00Z"})["key"]
    SECRETS.extend(each["key"] for each in api("GET", "/keys")["results"])
    api("PATCH", f"/keys/{key}", 200, {"description": "shop front, v2"})
    assert len(search(q="green")["hits"]) == 2
    search(q="olong", attributesToHighlight=["name"])
    search(q="tea", limit=3, offset=3)
    search(q="coffee")
    search(400, q="tea", filter="kind = green")
    api("GET", "/indexes/teas/search?q=black&attributesToRetrieve=name", key=key)
    api("DELETE", "/indexes/teas/documents/1", 403, key=key)
    write("PUT", "/indexes/teas/documents", [{"id": 3, "price": 9.5}])
    assert api("GET", "/indexes/teas/documents/3")["price"] == 9.5
    write("POST", "/indexes/teas/documents", [{"name": "No id"}], "failed")
    api("POST", "/indexes/teas/documents", 400, b'[{"id": ')
    people = [{"id": "bob", "name": "Bob Stone", "email": EMAIL}, {"id": "kim", "name": "Kim Lake", "email": None}]
    lines = "\n".join(map(json.dumps, people)).encode()
    write("POST", "/indexes/customers/documents", lines, kind="application/x-ndjson")
    api("POST", "/indexes/customers/search", 200, {"q": "bob"})
    api("GET", "/indexes")
    write("POST", "/indexes/teas/documents/delete-batch", [1, 2])
    api("GET", "/indexes/teas/stats")
    api("GET", "/stats")
    api("GET", "/tasks")
    api("GET", "/tasks/999", 404)
    api("DELETE", f"/keys/{key}", 204)
    search(403, q="green")
    write("DELETE", "/indexes/teas")
    api("GET", "/indexes/teas", 404)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
