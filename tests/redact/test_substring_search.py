"""The block search against `str.startswith` at every position."""

import random

import pytest

from tapedeck.redact.text.substring_search import SubstringSearch


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_each_occurrence_once(seed):
    rng = random.Random(seed)
    for _ in range(150):
        alphabet = rng.choice(["ab", "abcdef012", "a?é\u20ac\U0001f375\udc80\0"])
        strings = {"".join(rng.choices(alphabet, k=rng.randint(1, 24))) for _ in range(rng.randint(1, 8))}
        text = "".join(rng.choices([*sorted(strings), *alphabet], k=rng.randrange(12)))
        search = SubstringSearch()
        for string in sorted(strings) * 2:
            search.add(string)
        found = [(start, end) for start, end in search.likely_spans(text) if text[start:end] in strings]
        expected = [(at, at + len(each)) for each in strings for at in range(len(text)) if text.startswith(each, at)]
        assert sorted(found) == sorted(expected), (strings, text)
