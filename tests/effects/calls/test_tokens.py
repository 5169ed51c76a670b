"""A service that verifies its provider's ID tokens accepts those of a replay, and refuses the ones that it refused."""

import base64
import hashlib
import secrets
import time
import uuid
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from cryptography import x509

from tapedeck.effects.calls import signing_keys
from tapedeck.effects.calls.key_sets import KeyName, ReplayKeys
from tests.effects.calls.identity_provider import CLIENT_SECRET, EMAIL, Provider, encode, half_hash, verified_claims
from tests.effects.calls.scenario import Scenario, json_of, stored_text
from tests.kit import response

pytestmark = pytest.mark.usefixtures("skip_time")


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class Shop:
    def __init__(self, algorithm, *, keys_first=False, verifies=True):
        self._algorithm, self._keys_first, self._verifies = algorithm, keys_first, verifies
        self._nonces = {}

    def __call__(self, asked, call):
        if asked.path == "/login":
            login = {"state": secrets.token_urlsafe(), "nonce": secrets.token_urlsafe()}
            self._nonces[login["state"]] = login["nonce"]
            return response(status=302, headers={"Location": f"https://idp.test/authorize?{urlencode(login)}"})
        if asked.path == "/orders":
            claims = verified_claims(asked.header("authorization").split()[1], json_of(call("GET /keys"))["keys"])
            return response({}, 200 if claims else 401)
        return self._callback(query_of(asked.target), call)

    def _callback(self, query, call):
        keys = call("GET /keys") if self._keys_first else None
        tokens = json_of(call("POST /token", {"code": query["code"], "client_secret": CLIENT_SECRET}))
        claims = verified_claims(tokens["id_token"], json_of(keys or call("GET /keys"))["keys"])
        if claims is None:
            return response({"error": "signature"}, 401 if self._verifies else 200)
        user = json_of(call("GET /userinfo", headers={"Authorization": f"Bearer {tokens['access_token']}"}))
        checks = {
            "time": claims["iat"] <= time.time() < claims["exp"],
            "nonce": claims["nonce"] == self._nonces.pop(query["state"]),
            "at_hash": claims["at_hash"] == half_hash(tokens["access_token"], self._algorithm),
            "user": (claims["sub"], claims["email"]) == (user["sub"], user["email"]),
        }
        failed = [name for name, holds in checks.items() if not holds]
        return response({"failed": failed, "email": claims["email"]}, 401 if failed else 200)


def log_in(provider, ask, *users):
    """All the logins begin before the first one ends. Return their statuses."""
    logins = [query_of(ask("GET /login").header("location")) for _ in users]
    statuses = []
    for user, login in zip(users, logins, strict=True):
        code = uuid.uuid4().hex
        provider.codes[code] = user, login["nonce"]
        statuses.append(ask(f"GET /callback?code={code}&state={login['state']}").status)
    return statuses


@pytest.mark.parametrize(
    ("algorithm", "kid", "keys_first"),
    [
        ("RS256", "6f7254101f56e41cf35c9926de84a2d552b4c6f1", False),
        ("PS256", "", True),
        ("ES256", "Xq3vT9bLk2-ZpR7wYc_4NfHs8JdUa1GmEo5iKt6B0Vy", True),
        ("EdDSA", "key-1", False),
        ("HS256", "key-1", False),
    ],
)
def test_the_tokens_of_two_logins_pass_every_check_on_a_later_day(algorithm, kid, keys_first, monkeypatch):
    provider = Provider(algorithm, kid)
    scenario = Scenario(Shop(algorithm, keys_first=keys_first))
    statuses = []
    scenario.record(provider, lambda ask: statuses.extend(log_in(provider, ask, "ines", "jonas")))
    assert statuses == [200, 200]
    assert not scenario.calibrate().changed
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 86400)
    assert scenario.differences() == set()
    assert EMAIL not in stored_text()
    assert CLIENT_SECRET not in stored_text()


def test_a_forged_token_and_an_expired_one_stay_so():
    provider = Provider("ES256")
    scenario = Scenario(Shop("ES256"))
    statuses = []
    scenario.record(provider, lambda ask: statuses.extend(log_in(provider, ask, "ines", "forger", "late")))
    assert statuses == [200, 401, 401]
    assert not scenario.calibrate().changed
    assert scenario.differences() == set()
    assert scenario.differences(Shop("ES256", verifies=False)) == {("status", "value")}


def test_the_real_token_of_a_client_still_verifies(monkeypatch):
    provider = Provider("ES256")
    token = provider.token_for("ines", {})
    monkeypatch.setenv("TAPEDECK_SECRET_INES", token)

    def client(ask):
        assert log_in(provider, ask, "jonas") == [200]
        assert ask("GET /orders", headers={"Authorization": f"Bearer {token}"}).status == 200

    scenario = Scenario(Shop("ES256"))
    scenario.record(provider, client)
    scenario.calibrate()
    assert scenario.differences() == set()


def test_a_certificate_and_its_thumbprint_are_those_of_the_key_that_signs_and_other_keys_stay():
    used = {"kty": "RSA", "kid": "a", "n": "AQ", "e": "AQAB", "x5c": ["leaf", "root"], "x5t": "old"}
    unused = {"kty": "RSA", "kid": "b", "n": "Ag", "e": "AQAB"}
    keys = ReplayKeys([KeyName("RSA", "a")], ())
    published = json_of(keys.publish_in(response({"keys": [unused, used]})))["keys"]
    signed = ".".join(map(encode, (b'{"alg":"RS256","kid":"a"}', b'{"sub":"1"}')))
    token = f"{signed}.{encode(signing_keys.sign('RSA', 'RS256', signed.encode()))}"
    assert verified_claims(token, published) == {"sub": "1"}
    in_der = base64.b64decode(published[1]["x5c"][0])
    assert (published[0], published[1]["x5t"]) == (unused, encode(hashlib.sha1(in_der).digest()))
    by_kid = json_of(keys.publish_in(response({"a": "-----BEGIN CERTIFICATE-----\nAAAA"})))
    assert x509.load_pem_x509_certificate(by_kid["a"].encode()) == x509.load_der_x509_certificate(in_der)


@pytest.mark.parametrize("algorithm", ["RS512", "PS384", "ES256", "ES384", "ES512", "ES256K", "Ed25519", "Ed448"])
def test_each_kind_of_key_verifies_only_what_it_signed(algorithm):
    key_type = signing_keys.key_type_for(algorithm, b"")
    jwk = {"kty": "any", "crv": key_type} | signing_keys.public_members(key_type)
    signature = signing_keys.sign(key_type, algorithm, b"this")
    assert [signing_keys.refuses(jwk, algorithm, data, signature) for data in (b"this", b"that")] == [False, True]
