"""What a few samples share by chance is not held against a later value."""

import base64
import random
import re
import string

from tapedeck.verdict.values.parts.shapes import token_pattern
from tapedeck.verdict.values.parts.text_parts import varying_parts


def encoded(size):
    return base64.b64encode(random.Random(size).randbytes(size)).decode()


def test_a_long_encoded_value_may_have_a_size_that_no_sample_had_but_is_not_cut_short():
    pattern = token_pattern([encoded(size) for size in (147, 148, 150)])
    assert re.fullmatch(pattern, encoded(164))
    assert not re.fullmatch(pattern, encoded(64))


def test_a_key_keeps_its_length():
    pattern = token_pattern([base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(3)])
    assert re.fullmatch(pattern, encoded(48))
    assert not re.fullmatch(pattern, encoded(54))


def test_the_time_in_a_signed_token_varies_as_a_whole_when_it_holds_a_dash():
    times = ("azQ-zA", "azQ-zQ", "azQ-0w")
    assert [texts for _, texts in varying_parts([f"remove('MQ.{each}.sig')" for each in times])] == [times]


def test_base64_of_text_may_gain_the_padding_that_no_sample_had():
    def session(name):
        return base64.b64encode(f"{random.Random(name).randbytes(64).hex()} {name}".encode()).decode()

    samples = [session(name) for name in ("Europa", "Harpalyke", "Ananke", "Themis", "Pan")]
    assert all(map(str.isalnum, samples))
    assert re.fullmatch(token_pattern(samples), session("Leda"))


def test_a_key_of_letters_and_digits_keeps_its_alphabet():
    keys = ["".join(random.Random(n).choices(string.ascii_letters + string.digits, k=64)) for n in range(12)]
    assert re.fullmatch(token_pattern(keys[1:]), keys[0])
    assert not re.fullmatch(token_pattern(keys[1:]), keys[0][:-1] + "=")
