import base64
import gzip
import json

import pytest

from tapedeck.importers.polly import join_polly_chunks

BODY = gzip.compress(b'{"n": 1}')
CHUNKS = [BODY[:10], BODY[10:]]


def joined(content):
    return join_polly_chunks({"response": {"content": dict(content)}})["response"]["content"]


@pytest.mark.parametrize(
    "content",
    [
        {"text": json.dumps([chunk.hex() for chunk in CHUNKS]), "_isBinary": True},
        {"text": json.dumps([chunk.hex() for chunk in CHUNKS])},
        {"text": BODY.hex(), "_isBinary": True},
        {"text": json.dumps([base64.b64encode(chunk).decode() for chunk in CHUNKS]), "encoding": "base64"},
    ],
)
def test_chunks_become_one_base64_body(content):
    done = joined(content)
    assert (done["encoding"], base64.b64decode(done["text"])) == ("base64", BODY)


def test_a_json_list_is_a_body_and_broken_chunks_are_damaged():
    assert joined({"text": '["ab", "cd"]'}) == {"text": '["ab", "cd"]'}
    assert joined({"text": '["1f8", 7]', "_isBinary": True})["_flaw"] == "damaged"
