"""oidc-provider rig: OAuth redirects, signed cookies, PKCE, ID tokens, refresh, the device flow, client registration.

Needs npm and micromamba.

The script plays both the application and its user's browser. The new version needs Node 22, so both run on it.

True differences, old -> new:
  #1                       discovery: request_parameter_supported removed, DPoP and Ed25519 added
  #8                       WWW-Authenticate removed
  #9-11                    dpop_bound_access_tokens added
  #17, 20, 28, 32-34, 40, 41  the _session.legacy cookies are gone; SameSite none -> lax
  #21, 24, 29, 35          id_token: the at_hash claim and the typ header are gone
  #23                      status 400 -> 401, with another error
BORDERLINE holds real changes to the format of a value that is itself noise. A differ may report them or not:
  #14-16, 18, 19, 25, 27   generated ids grow from 21 to 43 characters
Not counted, as it means the same: ' becomes &#39; in HTML.
Noise: ids, tokens, codes, cookies and their signatures, the signing key, times, the user code.
"""

import base64
import hashlib
import re
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.real import rig

NAME = "oidc-provider"
VERSIONS = {"old": "8.8.1", "new": "9.16.1"}
READY_PATH = "/.well-known/openid-configuration"
WORKER, BOB, WRONG = "Op2-worker-lark-7718-a1b2", "Op2-bob-sand-4406!", "Op2-wrong-0000"
EMAIL = "bob.planted@example.com"
SECRETS = [WORKER, BOB, WRONG, EMAIL]  # drive() adds those that are made along the way
PREEXISTING = {"WORKER": WORKER}
CHANGED = {1, 8, 9, 10, 11, 17, 20, 21, 23, 24, 28, 29, 32, 33, 34, 35, 40, 41}
BORDERLINE = {14, 15, 16, 18, 19, 25, 27}

CALLBACK = "https://shop.test/callback"  # only ever read from a Location header
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"

SERVER = """
import { generateKeyPairSync, randomBytes } from "node:crypto";
import Provider from "oidc-provider";
const port = Number(process.argv[2]), on = { enabled: true };
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const worker = { client_id: "worker", client_secret: process.env.WORKER, grant_types: ["client_credentials"] };
const profile = { name: "Bob Stone", email: process.env.EMAIL, email_verified: true };
new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ ...worker, redirect_uris: [], response_types: [] }],
  jwks: { keys: [key] },
  cookies: { keys: [randomBytes(16).toString("hex")] },
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["name"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...profile }) }),
  rotateRefreshToken: true,
  pkce: { required: () => false },
  features: { clientCredentials: on, deviceFlow: on, introspection: on, revocation: on, registration: on,
    registrationManagement: on, pushedAuthorizationRequests: on },
}).listen(port, "127.0.0.1");
"""


def node():
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", rig.CACHE / "nodejs-22", "nodejs=22"]
    return rig.install_once("nodejs-22", create) / "bin/node"


def install(which):
    node()
    return rig.npm_install(NAME, VERSIONS[which])


def serve(env, port, tmp):
    (tmp / "server.mjs").write_text(SERVER)
    (tmp / "node_modules").symlink_to(env / "node_modules")
    rig.run([node(), "server.mjs", str(port)], cwd=tmp, env=rig.bare_env(tmp, WORKER=WORKER, EMAIL=EMAIL))


def minted(secret):
    SECRETS.append(secret)
    return secret


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def drive(call):
    jar = {}

    def browse(method, url, expect=200, form=None):
        """The user's browser, which alone holds cookies, and follows redirects until they leave the provider."""
        while True:
            call.cookies = jar
            page = call(method, url, (303, expect), form=form, headers={"Accept": "text/html"})
            call.cookies = {}
            method, url, form = "GET", page.headers["Location"], None
            if page.status != 303 or url.startswith(CALLBACK):
                return page

    def submit(page, **fields):
        hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
        return browse("POST", re.search(r'<form [^>]*action="([^"]*)"', page.text)[1], form=hidden | fields)

    def returned(page):
        return dict(parse_qsl(urlsplit(page.headers["Location"]).query))

    def post(endpoint, auth, expect=200, **form):
        return getattr(call("POST", meta[f"{endpoint}_endpoint"], expect, form=form, headers=auth), "json", None)

    def login_request(**more):
        verifier = minted(secrets.token_urlsafe(32))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": client["client_id"], "redirect_uri": CALLBACK, "response_type": "code"}
        query["scope"] = "openid email profile"
        query |= {"state": secrets.token_urlsafe(16), "nonce": secrets.token_urlsafe(16)}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        return query | more, verifier

    def authorize(query, expect=200):
        return browse("GET", f"{meta['authorization_endpoint']}?{urlencode(query)}", expect)

    def redeem(code, verifier):
        proof = {"code_verifier": verifier}
        return post("token", app, grant_type="authorization_code", redirect_uri=CALLBACK, code=code, **proof)

    meta = call("GET", READY_PATH).json
    call("GET", meta["jwks_uri"])
    worker = rig.basic("worker", WORKER)
    post("token", rig.basic("worker", WRONG), 401, grant_type="client_credentials")
    job = minted(post("token", worker, grant_type="client_credentials")["access_token"])
    assert post("introspection", worker, token=job)["active"]
    post("revocation", worker, token=job)
    assert not post("introspection", worker, token=job)["active"]

    wish = {"client_name": "Shop", "redirect_uris": [CALLBACK], "post_logout_redirect_uris": [CALLBACK]}
    wish["grant_types"] = ["authorization_code", "refresh_token", DEVICE_GRANT]
    call("POST", meta["registration_endpoint"], 400, wish | {"redirect_uris": ["nonsense"]})
    client = call("POST", meta["registration_endpoint"], 201, wish).json
    entry, owner = client["registration_client_uri"], bearer(client["registration_access_token"])
    call("GET", entry, headers=owner)
    wish |= {"client_name": "Tea shop", "client_id": client["client_id"], "client_secret": client["client_secret"]}
    owner = bearer(call("PUT", entry, 200, wish, headers=owner).json["registration_access_token"])
    app = rig.basic(client["client_id"], minted(client["client_secret"]))

    authorize(login_request(redirect_uri="https://shop.test/elsewhere")[0], 400)
    assert returned(authorize(login_request(prompt="none")[0]))["error"] == "login_required"
    query, verifier = login_request(scope="openid email profile offline_access", prompt="consent")
    answer = returned(submit(submit(authorize(query), login="bob", password=BOB)))
    assert answer["state"] == query["state"]
    first = redeem(minted(answer["code"]), verifier)
    minted(first["id_token"])
    assert call("GET", meta["userinfo_endpoint"], headers=bearer(first["access_token"])).json["email"] == EMAIL
    call("GET", meta["userinfo_endpoint"], (400, 401))
    second = post("token", app, grant_type="refresh_token", refresh_token=minted(first["refresh_token"]))
    post("introspection", app, token=minted(second["refresh_token"]))
    call("GET", meta["userinfo_endpoint"], headers=bearer(second["access_token"]))

    query, verifier = login_request()
    pushed = post("pushed_authorization_request", app, 201, **query)["request_uri"]
    code = minted(returned(authorize({"client_id": client["client_id"], "request_uri": pushed}))["code"])
    redeem(code, verifier)

    device = post("device_authorization", app, scope="openid email")
    poll = {"grant_type": DEVICE_GRANT, "device_code": minted(device["device_code"])}
    assert post("token", app, 400, **poll)["error"] == "authorization_pending"
    page = submit(submit(browse("GET", device["verification_uri"]), user_code=device["user_code"]))
    assert "Success" in page.text, page.text
    time.sleep(1)  # the device's polling interval
    call("GET", meta["userinfo_endpoint"], headers=bearer(post("token", app, **poll)["access_token"]))

    post("revocation", app, token=second["refresh_token"], token_type_hint="refresh_token")
    post("token", app, 400, grant_type="refresh_token", refresh_token=second["refresh_token"])
    call("GET", meta["userinfo_endpoint"], 401, headers=bearer(second["access_token"]))
    leave = {"id_token_hint": minted(second["id_token"]), "post_logout_redirect_uri": CALLBACK}
    submit(browse("GET", f"{meta['end_session_endpoint']}?{urlencode(leave)}"), logout="yes")
    assert returned(authorize(login_request(prompt="none")[0]))["error"] == "login_required"
    call("DELETE", entry, 204, headers=owner)
    call("GET", entry, 401, headers=owner)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
