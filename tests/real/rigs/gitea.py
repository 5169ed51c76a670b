"""Gitea rig: minted API tokens, small integer ids, commit shas, Link paging, a CSRF form login.

Needs micromamba and git.

True differences, old -> new:
  #1   /api/v1/version: version
  #49  /user/login: version strings
  #51  /alice/shop/issues/1: version strings; three sidebar links, href="#" -> ?labels=1, ?labels=2, ?assignee=1
"""

import re
import shutil
import subprocess
import time

from tests.real import rig

NAME = "gitea"
VERSIONS = {"old": "1.25.4", "new": "1.25.5"}
READY_PATH = "/api/healthz"
ADMIN, BOB, WRONG = "Gt4-admin-teal-8821!", "Gt4-bob-rust-3307!", "Gt4-wrong-0000!"
ADMIN_EMAIL, BOB_EMAIL = "alice.planted@example.com", "bob.planted@example.com"
CI_SECRET = "Gt4-deploy-key-6f1c92ab"
SECRETS = [ADMIN, BOB, WRONG, ADMIN_EMAIL, BOB_EMAIL, CI_SECRET]
PREEXISTING = {"ADMIN": ADMIN}  # ADMIN_EMAIL is older than the recording too, but is no credential
CHANGED = {1, 49, 51}

CONFIG = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {tmp}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[repository]
DISABLE_MIGRATIONS = true
[mirror]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def install(which):
    label = f"{NAME}-{VERSIONS[which]}"
    create = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", rig.CACHE / label]
    return rig.install_once(label, [*create, f"gitea={VERSIONS[which]}"])


def serve(env, port, tmp):
    shutil.copy(env / "bin/gitea", tmp)  # the cache may be unreadable for the user below
    (tmp / "app.ini").write_text(CONFIG.format(port=port, tmp=tmp))
    how = rig.unprivileged(tmp)  # Gitea will not run as root
    gitea = [tmp / "gitea", "--work-path", tmp, "--config", tmp / "app.ini"]
    account = ["--admin", "--username", "alice", "--password", ADMIN, "--email", ADMIN_EMAIL]
    subprocess.check_call([*gitea, "migrate"], **how)
    subprocess.check_call([*gitea, "admin", "user", "create", *account], **how)
    rig.run([*gitea, "web"], **how)


def drive(call):
    def api(method, path, expect=200, body=None, auth=None):
        return call(method, "/api/v1" + path, expect, body, headers={"Authorization": auth or token})

    admin, bob = "Basic " + rig.b64(f"alice:{ADMIN}"), "Basic " + rig.b64(f"bob:{BOB}")
    call("GET", "/api/v1/version")
    call("GET", "/api/v1/user", 401)
    api("GET", "/user", 401, auth="Basic " + rig.b64(f"alice:{WRONG}"))
    minted = api("POST", "/users/alice/tokens", 201, {"name": "ci", "scopes": ["all"]}, admin).json
    token = "token " + minted["sha1"]
    api("GET", "/user")
    api("GET", "/users/alice/tokens", auth=admin)
    account = {"username": "bob", "email": BOB_EMAIL, "password": BOB, "must_change_password": False}
    api("POST", "/admin/users", 201, account)
    api("POST", "/admin/users", 422, account)
    api("GET", "/user", auth=bob)
    api("GET", f"/users/search?uid={api('GET', '/users/bob').json['id']}")
    api("PATCH", "/admin/users/alice", 403, {"login_name": "alice", "email": ADMIN_EMAIL}, bob)
    new = {"name": "shop", "auto_init": True, "default_branch": "main", "readme": "Default"}
    repo_id, repo = api("POST", "/user/repos", 201, new).json["id"], "/repos/alice/shop"
    api("POST", "/user/repos", 409, new)
    api("GET", f"/repositories/{repo_id}")
    api("PUT", f"{repo}/actions/secrets/DEPLOY", 201, {"data": CI_SECRET})
    labels = [api("POST", f"{repo}/labels", 201, {"name": n, "color": "#00aabb"}).json["id"] for n in ("bug", "ui")]
    stone = api("POST", f"{repo}/milestones", 201, {"title": "v1", "due_on": "2031-03-01T00:00:00Z"}).json["id"]
    numbers = []
    for n in range(1, 6):
        issue = {"title": f"Order {n} fails", "body": "Seen 2 times", "labels": [labels[n % 2]], "milestone": stone}
        numbers.append(api("POST", f"{repo}/issues", 201, issue).json["number"])
    api("POST", f"{repo}/issues", 422, {"body": "no title"})
    path = f"{repo}/issues?limit=2&page=1"
    while path:
        link = re.search(r'/api/v1([^>]*)>; rel="next"', api("GET", path).headers["Link"])
        path = link and link[1]
    issue = f"{repo}/issues/{numbers[1]}"
    comments = [api("POST", f"{issue}/comments", 201, {"body": "+1"}, bob).json["id"] for _ in range(2)]
    api("PATCH", f"{repo}/issues/comments/{comments[0]}", 200, {"body": "me too"}, bob)
    api("GET", f"{issue}/comments")
    api("DELETE", f"{repo}/issues/comments/{comments[1]}", 204)
    api("GET", f"{issue}/comments")
    api("PATCH", issue, 201, {"state": "closed"})
    api("GET", f"{repo}/issues/999", 404)
    api("GET", f"{repo}/milestones/{stone}")
    file = f"{repo}/contents/prices.txt"
    made = api("POST", file, 201, {"content": rig.b64("tea 2\n"), "message": "add", "new_branch": "fix"}).json
    edit = {"content": rig.b64("tea 3\n"), "message": "raise", "branch": "fix", "sha": made["content"]["sha"]}
    commit = api("PUT", file, 200, edit).json["commit"]["sha"]
    api("PUT", file, 422, edit)
    api("GET", f"{repo}/git/commits/{commit[:10]}")
    api("GET", f"{repo}/raw/prices.txt?ref={commit}")
    api("POST", f"{repo}/statuses/{commit}", 201, {"state": "success", "context": "ci"})
    api("POST", f"{repo}/tags", 201, {"tag_name": "v1", "target": commit})
    api("GET", f"{repo}/commits?sha=fix")
    time.sleep(3)  # think time: Gitea digests pushes in a background queue
    api("GET", f"{repo}/branches")
    api("GET", repo)
    api("GET", "/repos/alice/nope", 404)

    def csrf(path):
        return re.search(r'name="_csrf" value="([^"]*)"', call("GET", path).text)[1]

    call("POST", "/user/login", 303, form={"_csrf": csrf("/user/login"), "user_name": "bob", "password": BOB})
    page = f"/alice/shop/issues/{numbers[0]}"
    call("POST", f"{page}/comments", 200, form={"_csrf": csrf(page), "content": "from the browser"})
    call("POST", f"{page}/comments", 400, form={"_csrf": "stale", "content": "refused"})
    call.cookies.clear()
    assert len(api("GET", f"{repo}/issues/{numbers[0]}/comments").json) == 1
    api("DELETE", repo, 204)
    api("DELETE", f"/users/alice/tokens/{minted['id']}", 204, auth=admin)
    api("GET", "/user", 401)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
