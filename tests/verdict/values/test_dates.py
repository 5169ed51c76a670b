import json

import pytest

from tapedeck.errors import ConfigError
from tapedeck.model.rules import Shift
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.requests.moving_dates import shift_dates
from tests.kit import NOW, case, request, response

LATER = NOW + 40 * 86400 + 3725
DUE = [Shift(path="$.due")]


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ("2026-03-08", "2026-04-17"),
        ("2026-03-08T09:00:00+02:00", "2026-04-17T09:00:00+02:00"),
        ("2026-03-08T23:59:59Z", "2026-04-17T23:59:59Z"),
        ("2026-03-01T10:31:07.250Z", "2026-04-10T11:33:12.250Z"),
        ("Sun, 08 Mar 2026 09:00:00 GMT", "Fri, 17 Apr 2026 09:00:00 GMT"),
        ("Sunday, March 8, 2026 at 11:31 AM", "Friday, April 17, 2026 at 12:33 PM"),
        ("March 1st, 2026", "April 10th, 2026"),
        ("March 13th, 2026", "April 22nd, 2026"),
        ("March 22nd, 2026", "May 1st, 2026"),
        ("March 3rd, 2026", "April 12th, 2026"),
        ("20260308", "20260417"),
        (1772361067, 1772361067 + 40 * 86400 + 3725),
        (1772361067250, 1772361067250 + (40 * 86400 + 3725) * 1000),
        ("2026-02-30", "2026-02-30"),
        ("soon", "soon"),
        (None, None),
    ],
)
def test_a_date_moves_in_its_own_spelling_and_no_other_field_does(recorded, sent):
    (moved,) = shift_dates([case(request("POST /tasks", {"due": recorded, "born": "1990-05-01"}))], DUE, LATER)
    assert json.loads(moved.request.body) == {"due": sent, "born": "1990-05-01"}


def test_an_echo_moves_too_in_any_spelling_and_the_digest_of_its_body_is_released():
    made = case(request("POST /tasks", {"due": "2026-03-08"}))
    golden = response({"due": "2026-03-08T00:00:00Z", "other": "2026-03-09"}, headers={"ETag": '"a1"'})
    _, found = shift_dates([made, case("GET /tasks?on=2026-03-08", golden, seq=2)], DUE, LATER)
    assert found.request.target == "/tasks?on=2026-04-17"
    assert json.loads(found.response.body) == {"due": "2026-04-17T00:00:00Z", "other": "2026-03-09"}
    assert found.noise == {"header.etag": (Noise("varies"),)}


def test_a_rule_may_name_a_query_parameter_of_one_route():
    cases = [case("GET /other?from=2026-03-02"), case("GET /slots?from=2026-03-03")]
    moved = shift_dates(cases, [Shift(path="query.from", route="GET /slots")], LATER)
    assert [each.request.target for each in moved] == ["/other?from=2026-03-02", "/slots?from=2026-04-12"]


def test_a_date_that_can_be_read_two_ways_is_not_guessed():
    with pytest.raises(ConfigError, match="case-1 sends 03/04/2026"):
        shift_dates([case(request("POST /tasks", {"due": "03/04/2026"}))], DUE, LATER)


def test_a_rule_for_the_root_moves_the_dates_of_the_query_too():
    (moved,) = shift_dates(
        [case(request("POST /tasks?on=2026-03-09", {"due": "2026-03-08"}))], [Shift(path="$")], LATER
    )
    assert (moved.request.target, json.loads(moved.request.body)) == ("/tasks?on=2026-04-18", {"due": "2026-04-17"})
