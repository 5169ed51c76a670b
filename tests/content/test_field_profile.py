import random

import pytest

from tapedeck.content.field_profile import FieldProfile, FieldProfiler, is_id_key
from tapedeck.content.formats.json import JSON
from tapedeck.content.value_tree import Blob, Element


class Profiler(FieldProfiler):
    """Gives the items of a list one field, and the members under id keys another."""

    def __init__(self):
        self.scalar_paths = []

    def member_field(self, parent, key, path):
        return parent.child("*" if is_id_key(key) else key)

    def item_field(self, parent, index, path):
        return parent.child("[]")

    def visit_scalar(self, field, value, path):
        self.scalar_paths.append(path)
        field.count_value(value, 100)


def profile_of(*values):
    root = FieldProfile()
    for value in values:
        Profiler().add(root, value, ())
    return root


def test_a_field_that_is_null_is_present_and_one_that_is_absent_is_not():
    root = profile_of({"note": "hot"}, {"note": None}, {}, "no object")
    note = root.children["note"]
    assert (root.present, root.objects) == (4, 3)
    assert (note.present, note.null, note.types) == (2, 1, {"string": 1})


def test_each_kind_of_value_has_its_type():
    values = JSON.read('[1, 1.0, true, "1", [], {}]').tree
    types = profile_of(*values, Blob("\xff"), Element()).types
    assert types == {"integer": 1, "number": 1, "boolean": 1, "string": 2, "array": 1, "object": 2}


def test_items_and_the_values_of_a_map_share_a_field_and_keep_their_own_paths():
    root = FieldProfile()
    profiler = Profiler()
    profiler.add(root, {"stock": {"17": ["a", "b"], "18": ["a"]}}, ("$",))
    stock = root.children["stock"]
    assert list(stock.children) == ["*"]
    assert stock.children["*"].children["[]"].values == {"a": 2, "b": 1}
    assert profiler.scalar_paths == [("$", "stock", "17", 0), ("$", "stock", "17", 1), ("$", "stock", "18", 0)]


def test_a_full_field_refuses_new_values_and_still_counts_known_ones():
    field = FieldProfile()
    assert [field.count_value(value, 2) for value in "abca"] == [True, True, False, True]
    assert field.values == {"a": 2, "b": 1}


def test_members_that_are_folded_into_a_map_join_those_that_were_there():
    root = profile_of({"unit": "kg", "7": {"left": 1}, "green": {"left": None}, "black": {"left": 1}})
    root.fold_into_map(["green", "black"], "*")
    assert list(root.children) == ["unit", "*"]
    left = root.children["*"].children["left"]
    assert (left.present, left.null, left.types) == (3, 1, {"integer": 2})


def random_value(rng, depth):
    kind = rng.choice(["scalar", "list", "object"])
    if kind == "scalar" or not depth:
        return rng.choice([None, True, 7, "open", "held"])
    if kind == "list":
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {key: random_value(rng, depth - 1) for key in rng.sample(["a", "b", "1", "2"], 2)}


@pytest.mark.parametrize("seed", range(5))
def test_merging_two_profiles_is_the_same_as_profiling_all_their_values(seed):
    rng = random.Random(seed)
    values = [random_value(rng, 4) for _ in range(40)]
    merged = profile_of(*values[:15])
    other = profile_of(*values[15:])
    merged.merge(other)
    assert merged == profile_of(*values)
    merged.merge(other)
    assert other == profile_of(*values[15:]), "a merge must share no counts with its source"


@pytest.mark.parametrize("key", ["17", "2026-03-01", "ann@example.com", "3f9a1c22-7b1e-4c55-9d0a-5e6f7a8b9c0d"])
def test_a_key_that_is_data(key):
    assert is_id_key(key)


@pytest.mark.parametrize("key", ["total", "sha256", "line1", "@sku", "", "-"])
def test_a_key_that_names_a_field(key):
    assert not is_id_key(key)
