import pytest
from msgspec.structs import replace

from tapedeck.curate.review.update_links import follow_moved_values
from tapedeck.errors import UsageError
from tapedeck.model.suite import Link, Noise
from tests.kit import case, response


def links_after_losing_idx(noisy_address):
    producer = case("POST /a", {"id": "a1", "idx": "x7"}, id="made", noise={noisy_address: (Noise("id"),)})
    user = case("GET /a/x7", {}, id="used", links=(Link("path[1]", "x7", "made", "$.idx"),))
    patched = replace(producer, response=response({"id": "a1"}))
    return follow_moved_values([producer, user], [patched, user], {"made": lambda path: None})[1].links


def test_a_link_to_a_constant_goes_with_its_field_whatever_varies_beside_it():
    assert links_after_losing_idx("$.id") == ()


def test_a_link_to_a_value_that_varies_cannot_go():
    with pytest.raises(UsageError, match=r"needs \$\.idx"):
        links_after_losing_idx("$.idx")
