import pytest

from tapedeck.model.suite import Link
from tapedeck.verdict.values.requests.binder import Binder
from tapedeck.verdict.values.requests.links import Linker, wanted_offers, wanted_values
from tapedeck.verdict.values.requests.tape_step import TapeStep
from tests import kit
from tests.curate.reduce.shop_traffic import jwt
from tests.curate.reduce.tape_and_reduce import call, taped

ID = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"


def ties(*exchanges):
    """Those of the last exchange, as (address in the request, producer, address in its response)."""
    steps = [
        TapeStep(seq, f"{each.request.method} {each.request.target}", each.request.method != "GET", each)
        for seq, each in enumerate(taped(exchanges), 1)
    ]
    linker, wanted = Linker(), {text for step in steps for text in wanted_values(step)}
    found = [linker.add(step, wanted_offers(step, wanted)) for step in steps]
    return [(tie.at, tie.producer, tie.address) for tie in found[-1]]


def test_a_small_number_is_linked_by_its_resource():
    made = call("POST /orders", answer={"id": 41})
    assert ties(made, call("PUT /orders/41?limit=41", {"qty": 41})) == [("path[1]", 1, "$.id")]
    assert ties(made, call("POST /refunds", {"order_id": 41})) == [("$.order_id", 1, "$.id")]
    assert ties(made, call("GET /users/41")) == []
    assert ties(call("POST /orders", answer={"result": 41}), call("GET /orders/41")) == [("path[1]", 1, "$.result")]


@pytest.mark.parametrize(
    "target",
    ["/orders/41;v=2", "/orders;id=41", "/orders/41:cancel", "/orders/41-green-tea", "/Orders(41)", "/orders/7,41",
     "/orders?ids=410,41", "/refunds?filter=orderId%20eq%2041"],
)  # fmt: skip
def test_a_small_number_is_linked_where_it_shares_a_value(target):
    others = call("POST /users", answer={"id": 41})
    assert [tie[1:] for tie in ties(call("POST /orders", answer={"id": 41}), others, call(f"GET {target}"))] == [
        (1, "$.id")
    ]


def test_items_are_the_routes_own_unless_their_holder_has_an_id():
    page, order = call("GET /orders", answer={"items": [{"id": 4}]}), {"id": 9, "items": [{"id": 4}]}
    assert ties(page, call("GET /orders/4")) == [("path[1]", 1, "$.items[0].id")]
    assert ties(call("POST /orders", answer=order), call("GET /orders/4")) == []
    assert ties(call("POST /orders", answer=order), call("DELETE /orders/9/items/4")) == [
        ("path[1]", 1, "$.id"),
        ("path[3]", 1, "$.items[0].id"),
    ]


@pytest.mark.parametrize(("status", "links"), [(200, []), (404, [("$.room_id", 2, "$.room_id")])])
def test_a_write_does_not_create_what_it_refers_to_if_that_was_served_before(status, links):
    asked = kit.exchange("GET /rooms/502", kit.response({}, status))
    confirmed = call("POST /bookings/9004/confirm", answer={"id": 9004, "room_id": 502})
    assert ties(asked, confirmed, call("POST /bookings", {"room_id": 502})) == links


def test_the_id_of_a_json_rpc_call_names_nothing():
    made = call("POST /lists", {"jsonrpc": "2.0", "id": 1}, answer={"jsonrpc": "2.0", "id": 1, "result": {"id": 1}})
    asked = call("POST /lists", {"jsonrpc": "2.0", "id": 1, "params": {"list_id": 1}})
    assert ties(made, asked) == [("$.params.list_id", 1, "$.result.id")]


@pytest.mark.parametrize("body", ['{"ID": {"of": "ID"}}', '{"ID": "ID"}', "quantity%5BID%5D=2"])
def test_an_id_that_names_a_field_is_bound(body):
    def sent(id):
        media_type = "application/json" if "{" in body else "application/x-www-form-urlencoded"
        return kit.request("POST /cart", body.replace("ID", id), {"Content-Type": media_type})

    made = kit.case("POST /items", {"id": ID})
    found = ties(call("POST /items", answer={"id": ID}), kit.exchange(sent(ID)))
    case = kit.case(sent(ID), seq=2, links=tuple(Link(at, ID, made.id, address) for at, _, address in found))
    for live in ("a" + ID[:20], "7" + ID[5:]):  # calibration keeps a bound case, and replay binds that one again
        binder = Binder()
        binder.answered(made, kit.response({"id": live}))
        case, made = binder.bind(case).case, kit.case("POST /items", {"id": live})
        assert case.request == sent(live)


def test_a_json_api_id_goes_by_its_type():
    made = [call(f"POST /{kind}", answer={"data": {"type": kind, "id": "1"}}) for kind in ("teams", "tags")]
    article = {"data": {"type": "articles", "relationships": {"home": {"data": {"type": "teams", "id": "1"}}}}}
    assert ties(*made, call("POST /articles", article)) == [("$.data.relationships.home.data.id", 1, "$.data.id")]


def test_a_part_that_people_play_names_a_person_and_nothing_else():
    user, shop = (call(f"POST /{kind}", answer={"id": 1}) for kind in ("users", "shops"))
    assert ties(user, shop, call("POST /offers", {"seller_id": 1})) == [("$.seller_id", 1, "$.id")]
    assert ties(shop, call("POST /offers", {"owner_id": 1})) == []


def test_a_number_that_two_parents_made_comes_from_the_parent_in_the_path():
    made = [call(f"POST /shops/{shop}/orders", answer={"number": 1}) for shop in ("north", "south")]
    assert ties(*made, call("GET /shops/north/orders/1")) == [("path[3]", 1, "$.number")]


def test_what_the_client_sent_first_is_its_own():
    assert ties(call(f"PUT /blobs/{ID}", answer={"id": ID}), call(f"GET /blobs/{ID}")) == []


def test_an_id_comes_from_where_it_was_first_seen_even_as_a_prefix():
    made, listed = call("POST /commits", answer={"sha": ID}), call("GET /commits", answer=[{"sha": ID}])
    assert ties(made, listed, call(f"GET /commits/{ID[:10]}")) == [("path[1]", 1, "$.sha")]


def test_a_validator_comes_from_the_last_answer_for_that_path():
    tagged = [call(f"GET /{path}", answer_headers={"ETag": f'"{ID}"'}) for path in ("a", "a", "b")]
    assert ties(*tagged, call("GET /a", headers={"If-None-Match": f'"{ID}"'})) == [
        ("header.if-none-match", 2, "header.etag")
    ]


@pytest.mark.parametrize(("name", "count"), [("sid", 1), ("sid-8000", 2)])
def test_a_cookie_and_a_name_that_may_be_made_up(name, count):
    login = call("POST /login", answer_headers={"Set-Cookie": f"{name}={ID}; Path=/"})
    assert [tie[1] for tie in ties(login, call("GET /me", headers={"Cookie": f"{name}={ID}"}))] == [1] * count


def test_a_jwt_is_linked_whole_or_not_at_all():
    user = "1f99f3ba-e469-4ca7-b319-0123456789ab"
    token = jwt(sub=user)
    login, made = call("POST /login", answer={"token": token}), call("POST /users", answer={"id": user})
    assert ties(login, call("GET /me", token=token)) == [("header.authorization(auth).token", 1, "$.token")]
    assert ties(made, call("GET /me", token=token)) == []
