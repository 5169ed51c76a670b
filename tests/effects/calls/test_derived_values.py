"""A served answer has its recorded coding, and its checksums and echoes are those of this run."""

import base64
import gzip
import hashlib
import json
import uuid
import zlib

import brotli
import pytest

from tapedeck.content.checksums import ALGORITHMS
from tapedeck.content.compression import decompress_message, without_aws_chunks
from tests.effects.calls.scenario import Scenario, json_of, stored_text
from tests.kit import request, response

pytestmark = pytest.mark.usefixtures("skip_time")

EMAIL = "greta.lind@mailbox.org"
PROFILE = json.dumps({"email": EMAIL, "plan": "pro"}).encode()


def in_base64(data):
    return base64.b64encode(data).decode()


def checksums_of(data):
    md5 = hashlib.md5(data).digest()
    return {
        "etag": f'"{md5.hex()}"',
        "content-digest": f"sha-256=:{in_base64(hashlib.sha256(data).digest())}:",
        "x-hashes": f"crc32c={in_base64(ALGORITHMS['crc32c'].compute(data))},md5={in_base64(md5)}",
        "x-proof": str(zlib.crc32(data)),
        "x-seal": hashlib.sha1(data).hexdigest().upper(),
    }


def wrong_checksums(answer, data):
    return [name for name, value in checksums_of(data).items() if answer.header(name) != value]


def get_profile(ask):
    assert ask("GET /profile").status == 200


@pytest.mark.parametrize(("name", "check_value"), [("crc32c", "e3069283"), ("crc64nvme", "ae8b14860a799888")])
def test_a_crc_gives_its_check_value(name, check_value):
    assert ALGORITHMS[name].compute(b"123456789").hex() == check_value


@pytest.mark.parametrize(
    ("coding", "encode", "decode"),
    [("identity", bytes, bytes), ("gzip", gzip.compress, gzip.decompress), ("br", brotli.compress, brotli.decompress)],
)
def test_a_sanitized_object_keeps_its_coding_and_gets_the_checksums_of_its_new_bytes(coding, encode, decode):
    stored = encode(PROFILE)

    def provider(asked):
        if asked.target == "/list":
            return {"tag": checksums_of(stored)["etag"]}
        return response(stored, headers={"Content-Encoding": coding, **checksums_of(stored)})

    def service(_, call):
        listed, answer = json_of(call("GET /list")), call("GET /greta")
        if wrong_checksums(answer, answer.body) or listed["tag"] != answer.header("etag"):
            return response({}, 502)
        return {"plan": json.loads(decode(answer.body))["plan"], "headers": len(answer.headers)}

    scenario = Scenario(service)
    scenario.record(provider, get_profile)
    assert not scenario.calibrate().changed
    assert scenario.differences() == set()
    assert EMAIL not in stored_text()


def test_a_coding_that_the_old_build_asked_for_is_not_forced_on_one_that_does_not():
    def old(_, call):
        return json.loads(gzip.decompress(call("GET /rates", headers={"Accept-Encoding": "br, gzip"}).body))

    scenario = Scenario(old)
    scenario.record(lambda _: response(gzip.compress(b'{"eur": 3}'), headers={"Content-Encoding": "gzip"}), get_profile)
    scenario.calibrate()
    assert scenario.differences() == set()
    assert scenario.differences(lambda _, call: json_of(call("GET /rates"))) == set()


def test_the_checksums_of_an_upload_and_of_one_of_its_fields_are_those_of_the_live_call():
    def provider(asked):
        receipt = {"MD5OfBody": hashlib.md5(json_of(asked)["Body"].encode()).hexdigest()}
        return response(receipt, headers=checksums_of(asked.body))

    def service(_, call):
        text = f"job {uuid.uuid4()}"
        sent = json.dumps({"Body": text}).encode()
        answer = call("POST /queue", sent, {"Content-Type": "application/json"})
        is_received = json_of(answer)["MD5OfBody"] == hashlib.md5(text.encode()).hexdigest()
        return response({}, 200 if is_received and not wrong_checksums(answer, sent) else 502)

    scenario = Scenario(service)
    scenario.record(provider, get_profile)
    scenario.calibrate()
    assert scenario.differences() == set()


def test_a_checksum_of_an_unknown_kind_is_left_out_only_if_its_body_has_changed():
    def provider(asked):
        body = PROFILE if asked.target == "/greta" else b'{"plan": "free"}'
        return response(body, headers={"X-Checksum": hashlib.blake2s(body).hexdigest()})

    seen = {}

    def service(_, call):
        seen.update({name: bool(call(f"GET /{name}").header("x-checksum")) for name in ("greta", "guest")})
        return {}

    scenario = Scenario(service)
    scenario.record(provider, get_profile)
    assert seen == {"greta": True, "guest": True}
    assert scenario.differences() == set()
    assert seen == {"greta": False, "guest": True}


def test_a_checksum_covers_the_url_that_the_service_is_given_while_recording_too():
    def provider(asked):
        body = json.dumps({"next": f"http://{asked.header('host')}/page/2"}).encode()
        return response(body, headers=checksums_of(body))

    def service(_, call):
        answer = call("GET /page/1")
        return response({}, 502 if wrong_checksums(answer, answer.body) else 200)

    scenario = Scenario(service)
    scenario.record(provider, get_profile)
    assert scenario.differences() == set()


@pytest.mark.parametrize("name", ["x-request-id", "x-correlation-id", "idempotency-key"])
def test_a_header_of_the_call_is_echoed_in_the_answers_header_and_body(name):
    def service(_, call):
        sent = str(uuid.uuid4())
        answer = call("GET /rates", headers={name: sent})
        return response({}, 200 if answer.header(name) == json_of(answer)["for"] == sent else 502)

    scenario = Scenario(service)
    scenario.record(
        lambda asked: response({"for": asked.header(name)}, headers={name: asked.header(name)}), get_profile
    )
    scenario.calibrate()
    assert scenario.differences() == set()


@pytest.mark.parametrize("extension", [b"", b";chunk-signature=ab12"])
def test_an_upload_in_aws_chunks_is_read_as_what_it_uploads(extension):
    packed = gzip.compress(PROFILE)
    framed = b""
    for chunk in (packed[:20], packed[20:]):
        framed += b"%x%s\r\n%s\r\n" % (len(chunk), extension, chunk)
    last = b"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"
    whole, cut = (request("PUT /a", body, {"Content-Encoding": "gzip,aws-chunked"}) for body in (framed + last, framed))
    assert decompress_message(without_aws_chunks(whole)).body == PROFILE
    assert without_aws_chunks(cut) == cut


def test_calls_that_differ_only_in_their_aws_target_are_on_different_routes():
    def service_with(operation):
        return lambda _, call: {"ok": call("POST /", {"Key": 1}, {"X-Amz-Target": f"Db_2012.{operation}"}).status > 0}

    scenario = Scenario(service_with("GetItem"))
    scenario.record(lambda _: {}, get_profile)
    assert scenario.differences(service_with("DeleteItem")) == {("call.DEP[0]", "removed"), ("call.DEP[1]", "added")}
