"""Roundup rig: one-time CSRF tokens found only in HTML, multipart uploads, gzip, keyed ETags, XML-RPC, float timings.

Needs uv.

Mail goes to a file. The tracker requires the CSRF token but ignores Host, Origin and Referer, to work behind a proxy.
Roundup will not run as root. Under root it runs as `nobody`, from a copy and on the system's python3, because that
user may be unable to read the cache or the caller's Python.

True differences, old -> new:
  #19  /rest/data/issue?@stats=true: data.@stats.cache_hits 7 -> 6, next to three float timings that are noise
  #26-29, 31, 32, 35, 37, 38  HTML: new page layout, a viewport tag, id attributes on inputs, fewer CSRF tokens
Noise: CSRF tokens, script nonces, cookies, ETags, the POST-once URL and its float expiry, times. The CSV (#39) holds
times to the minute, so two runs close together make them look stable.
"""

import html
import os
import re
import shutil
import subprocess
import xmlrpc.client

from tests.real import rig

NAME = "roundup"
VERSIONS = {"old": "2.4.0", "new": "2.6.0"}
READY_PATH = "/desk/@@file/style.css"
ADMIN, BOB, WRONG = "Ru8-admin-lime-5109", "Ru8-bob-clay-2846", "Ru8-wrong-0000"
EMAIL, API_KEY = "bob.planted@example.com", "Ru8-key-91c4e07d5b"
SECRETS = [ADMIN, BOB, WRONG, EMAIL, API_KEY]
PREEXISTING = {"ADMIN": ADMIN}
CHANGED = {19, 26, 27, 28, 29, 31, 32, 35, 37, 38}


def install(which):
    return rig.uv_install(NAME, VERSIONS[which])


def serve(env, port, tmp):
    config = {"tracker_web": f"http://127.0.0.1:{port}/desk/", "password_pbkdf2_default_rounds": 1000}
    config |= {"mail_domain": "example.com", "mail_host": "127.0.0.1", "mail_debug": tmp / "mail.log"}
    config |= {f"web_csrf_enforce_header_{name}": "no" for name in ("host", "origin", "referer", "x-forwarded-host")}
    config |= {"web_csrf_enforce_token": "required", "web_csrf_header_min_count": 0, "web_allowed_api_origins": "*"}
    config |= {"web_login_attempts_min": 0, "web_api_failed_login_limit": 0}  # no limits that depend on the pace
    how, admin = {"cwd": tmp, "env": rig.bare_env(tmp)}, [env / "bin/roundup-admin", "-i", "desk"]
    options = ",".join(f"{k}={v}" for k, v in config.items())
    subprocess.check_call([*admin, "install", "classic", "sqlite", options], **how)
    subprocess.check_call([*admin, "initialise", ADMIN], **how)
    shutil.copytree(next(env.glob("lib/*/site-packages/roundup")), tmp / "roundup")  # pure Python, no dependencies
    python = env / "bin/python" if os.getuid() else shutil.which("python3", path=os.defpath)
    server = [python, "-m", "roundup.scripts.roundup_server", "-n", "127.0.0.1", "-p", str(port), "-t", "thread"]
    rig.run([*server, f"desk={tmp / 'desk'}"], **rig.unprivileged(tmp))


def drive(call):
    call.headers["Accept-Encoding"] = "gzip"
    admin, bob = rig.basic("admin", ADMIN), rig.basic("bob", BOB)
    script = {"X-Requested-With": "rest", "Origin": "http://app.example.com"}

    def rest(method, path, expect=200, body=None, headers=None):
        return call(method, "/desk/rest" + path, expect, body, headers=admin | script | (headers or {}))

    def rpc(method, *args):
        body = xmlrpc.client.dumps(args, method).encode()
        return call("POST", "/desk/xmlrpc", 200, body, headers=admin | script | {"Content-Type": "text/xml"})

    def hidden(page, name="@csrf"):  # every form on a page has a token of its own, and any of them will do
        return re.findall(f'name="{name}"[^>]*value="([^"]*)"', page.text)[-1]

    def link(page, pattern):
        return "/desk/" + html.unescape(re.search(f'href="({pattern})"', page.text)[1])

    rest("GET", "/")
    call("GET", "/desk/rest/data/issue", 403)
    rest("GET", "/data/issue", 401, headers=rig.basic("admin", WRONG))
    rest("POST", "/data/user", 201, {"username": "bob", "password": BOB, "address": EMAIL, "roles": "User"})
    rest("GET", "/data/user/1", headers=bob)
    made = [rest("POST", "/data/issue", 201, {"title": "Order fails", "priority": "bug"}) for _ in range(2)]
    issue = f"/data/issue/{made[1].json['data']['id']}"  # the same bytes twice made two issues
    rest("POST", "/data/issue", 400, {"title": "Bad", "priority": "nope"})
    once = rest("POST", "/data/issue/@poe", 200, {}).json["data"]["link"]  # a URL that takes exactly one POST
    for expect in (201, 400):
        call("POST", once, expect, {"title": "Only once", "priority": "wish"}, headers=admin | script)
    etag = rest("GET", issue).headers["ETag"]
    rest("PATCH", issue, 200, {"status": "in-progress"}, {"If-Match": etag})
    rest("PATCH", issue, 412, {"status": "resolved"}, {"If-Match": etag})
    etag = rest("GET", f"{issue}?@verbose=2").json["data"]["@etag"]
    rest("PUT", f"{issue}/title", 200, {"data": "Order 2 fails", "@etag": etag})
    url = "/desk/rest/data/issue?@page_size=2&@fields=title,status&@sort=id"
    while url:
        links = call("GET", url, headers=admin).json["data"].get("@links", {})
        url = links["next"][0]["uri"] if "next" in links else None
    rest("GET", "/data/issue?title=Order&@stats=true")  # timings, as floats
    rest("GET", "/data/issue/999", 404)
    rest("GET", "/data/priority")

    number = xmlrpc.client.loads(rpc("create", "issue", "title=From XML-RPC", "priority=bug").text)[0][0]
    rpc("display", f"issue{number}", "title", "status", "creation")
    rpc("list", "issue", "title")
    assert "<fault>" in rpc("display", "issue999").text

    login = {"@action": "login", "__login_name": "bob"}
    page = call("GET", "/desk/")
    page = call("POST", "/desk/", form=login | {"@csrf": hidden(page), "__login_password": WRONG})
    assert "Invalid login" in page.text
    call("POST", "/desk/", form=login | {"@csrf": hidden(page), "__login_password": BOB})
    new = {"@action": "new", "@template": "item", "title": "Checkout crashes", "priority": "3", "@note": f"Ask {EMAIL}"}
    new["@csrf"] = hidden(call("GET", "/desk/issue?@template=item"))
    new["@file"] = ("app.env", "text/plain", f"API_KEY={API_KEY}\n".encode() + b"# padding\n" * 20)
    page = call("GET", where := call("POST", "/desk/issue", 302, multipart=new).headers["Location"])
    assert "csrf failure" in call("POST", "/desk/issue", multipart=new).text  # a spent token, yet a 200
    assert API_KEY in call("GET", link(page, r"file\d+/app\.env")).text
    edit = {"@action": "edit", "@csrf": hidden(page), "@note": "Dump attached"}
    edit["@lastactivity"] = hidden(page, "@lastactivity")
    edit["@file"] = ("dump.bin", "application/octet-stream", bytes(range(256)))
    page = call("GET", call("POST", where.split("?")[0], 302, multipart=edit).headers["Location"])
    assert call("GET", link(page, r"file\d+/dump\.bin")).data == bytes(range(256))
    call("POST", where.split("?")[0], form={"@action": "edit", "title": "No token"})
    call("GET", "/desk/issue?@columns=id,title,activity,status&@sort=id")
    call("GET", "/desk/issue?@action=export_csv&@columns=id,title,creation&@sort=id")
    call("GET", "/desk/nope", 404)
    call("GET", "/desk/?@action=logout", (200, 302))
    call.cookies.clear()
    assert len(rest("GET", "/data/issue").json["data"]["collection"]) == 5
    rest("GET", "/data/file/1?@verbose=3")
    rest("DELETE", issue, headers={"If-Match": rest("GET", issue).headers["ETag"]})
    assert len(rest("GET", "/data/issue").json["data"]["collection"]) == 4


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
