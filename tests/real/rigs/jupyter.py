"""Jupyter Server rig: a preset token, XSRF cookie-to-header, a cookie named after the port, file times.

Needs uv.

True differences, old -> new:
  #1  /api: version, hence the ETag
  #9  /api/me: permissions.updatable_fields added
  #5, 14-24, 27, 28, 31, 34-37, 40, 42  /api/contents*: hash and hash_algorithm added (null); in #42 under content[] too
"""

import base64
import re
from urllib.parse import urlencode

from tests.real import rig

NAME = "jupyter_server"
VERSIONS = {"old": "2.10.1", "new": "2.21.3"}
READY_PATH = "/api"
TOKEN, WRONG = "Jp9-token-5d0c7e41b2a8f693", "Jp9-wrong-0000"
EMAIL, DB_PASSWORD = "dana.planted@example.com", "Jp9-db-oak-2265"
SECRETS = [TOKEN, WRONG, EMAIL, DB_PASSWORD]
PREEXISTING = {"TOKEN": TOKEN}
CHANGED = {1, 5, 9, *range(14, 25), 27, 28, 31, *range(34, 38), 40, 42}


def install(which):
    return rig.uv_install(NAME, VERSIONS[which])


def serve(env, port, tmp):
    (tmp / "root").mkdir()
    options = {"ip": "127.0.0.1", "port": port, "port_retries": 0, "root_dir": tmp / "root"}
    options |= {"open_browser": False, "terminals_enabled": False, "allow_root": True}
    argv = [env / "bin/jupyter-server", *(f"--ServerApp.{k}={v}" for k, v in options.items())]
    argv.append("--FileContentsManager.delete_to_trash=False")
    rig.run(argv, cwd=tmp, env=rig.bare_env(tmp, JUPYTER_TOKEN=TOKEN))


def drive(call):
    def api(method, path, expect=200, body=None):
        return call(method, "/api" + path, expect, body, headers={"X-XSRFToken": call.cookies["_xsrf"]})

    def text(content):
        return {"type": "file", "format": "text", "content": content}

    call("GET", "/api")
    call("GET", "/api/contents", 403)
    call("GET", "/api/status", 403, headers={"Authorization": f"token {WRONG}"})
    call("GET", "/api/status", headers={"Authorization": f"token {TOKEN}"})
    call("GET", f"/api/contents?token={TOKEN}")
    call.cookies.clear()  # from here on, a browser
    xsrf = re.search(r'name="_xsrf" value="([^"]*)"', call("GET", "/login").text)[1]
    call("POST", "/login", 401, form={"_xsrf": xsrf, "password": WRONG})
    call("POST", "/login?next=%2Fapi", 302, form={"_xsrf": xsrf, "password": TOKEN})
    for path in ("/me", "/kernelspecs", "/kernels", "/sessions"):
        api("GET", path)
    call("POST", "/api/contents", 403, {"type": "directory"})  # no XSRF header
    folder = api("POST", "/contents", 201, {"type": "directory"}).headers["Location"]
    api("PATCH", folder.removeprefix("/api"), 200, {"path": "work"})
    made = [api("POST", "/contents/work", 201, {"type": "notebook"}).json["path"] for _ in range(2)]
    path = f"/contents/{made[1]}"  # the same bytes twice made Untitled and Untitled1
    notebook = api("GET", path).json["content"]
    notebook["cells"] = [{"cell_type": "markdown", "metadata": {}, "source": f"Ask {EMAIL}"}]  # server adds an id
    api("PUT", path, 200, {"type": "notebook", "content": notebook})
    notebook = api("GET", path).json["content"]
    notebook["cells"][0]["source"] += " today"
    api("PUT", path, 200, {"type": "notebook", "content": notebook})
    api("GET", path)
    notes = "/contents/work/notes.txt"
    api("PUT", notes, 201, text("first draft\n"))
    etag = call("GET", f"/api{notes}").headers["Etag"]
    call("GET", f"/api{notes}", 304, headers={"If-None-Match": etag})
    checkpoint = api("POST", f"{notes}/checkpoints", 201).json["id"]
    api("PUT", notes, 200, text("second draft, longer\n"))
    call("GET", f"/api{notes}", headers={"If-None-Match": etag})
    api("GET", f"{notes}/checkpoints")
    api("POST", f"{notes}/checkpoints/{checkpoint}", 204)
    assert api("GET", notes).json["content"] == "first draft\n"
    download = "/files/work/notes.txt?" + urlencode({"_xsrf": call.cookies["_xsrf"]})
    modified = call("GET", download).headers["Last-Modified"]
    call("GET", download, 304, headers={"If-Modified-Since": modified})
    api("PUT", "/contents/work/db.env", 201, text(f"DB_USER=app\nDB_PASSWORD={DB_PASSWORD}\n"))
    api("GET", "/contents/work/db.env")
    api("GET", "/contents/work/db.env?format=base64&type=file")
    blob = base64.b64encode(bytes(range(256))).decode()
    api("PUT", "/contents/work/blob.bin", 201, {"type": "file", "format": "base64", "content": blob})
    call("GET", download.replace("notes.txt", "blob.bin"))
    api("GET", "/contents/work/blob.bin?format=text&type=file", 400)
    copy = api("POST", "/contents/work", 201, {"copy_from": "work/notes.txt"}).json["path"]
    api("PATCH", f"/contents/{copy}", 409, {"path": "work/notes.txt"})
    api("GET", "/contents/work")
    api("GET", "/contents/work/missing.txt", 404)
    api("PUT", notes, 400, b'{"type": ')
    api("GET", "/kernels/00000000-0000-0000-0000-000000000000", 404)
    api("PUT", "/config/rig", 204, {"theme": "dark", "zoom": 1.25})
    api("GET", "/config/rig")
    api("DELETE", f"/contents/{copy}", 204)
    api("GET", f"/contents/{copy}", 404)
    api("GET", "/status")
    call("GET", "/logout")
    api("GET", "/contents", 403)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
