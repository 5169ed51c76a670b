import pytest

from tapedeck.content.rpc_operations import operation_of
from tapedeck.content.view import View
from tapedeck.curate.reduce.route_templates import RouteTemplates
from tests.curate.reduce.tape_and_reduce import call
from tests.kit import request, response

TEAS = ["sencha", "assam", "oolong", "earl-grey", "chai", "mate"]


def templates(exchanges, declared=()):
    routes = RouteTemplates(declared)
    for each in exchanges:
        routes.observe(each)
    routes.infer_templates()
    return {routes.template(each.request.target) for each in exchanges}


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("/v2/orders/41", "/v2/orders/{id}"),
        ("/orders/41.json", "/orders/{id}.json"),
        ("/o/1f99f3ba-e469-4ca7-b319-0123456789ab/lines/", "/o/{id}/lines/"),
        ("/users/kim%40example.com", "/users/{id}"),
        ("/days/2026-03-01", "/days/{id}"),
        ("/v1beta1/oauth2/keys", "/v1beta1/oauth2/keys"),
        ("/a" * 3000, "/a" * 23 + "/{id}"),
    ],
    ids=lambda value: value[:30],
)
def test_an_id_is_recognized_by_its_format(path, template):
    assert templates([call(f"GET {path}")]) == {template}


def test_slugs_collapse_with_all_below_them_and_a_route_beside_them_stays():
    shown = [call(f"GET /teas/{tea}", answer={"slug": tea}) for tea in TEAS]
    others = [call("GET /teas/search", answer=[]), call("GET /teas/nope", status=404), call("GET /teas/chai/reviews")]
    assert templates(shown + others) == {"/teas/{id}", "/teas/search", "/teas/{id}/reviews"}


def test_slugs_under_different_slugs_count_together():
    pairs = zip(TEAS, reversed(TEAS), strict=True)
    assert templates([call(f"GET /r/{a}/{b}", answer={"owner": a, "name": b}) for a, b in pairs]) == {"/r/{id}/{id}"}


def test_collections_that_name_themselves_stay_apart():
    names = ["users", "orders", "teas", "carts", "invoices", "reviews", "health", "status"]
    assert len(templates([call(f"GET /api/{name}", answer={"type": name, name: []}) for name in names])) == len(names)


def test_more_words_than_any_service_has_routes_are_slugs():
    assert templates([call(f"GET /wiki/{a}-{b}-{c}") for a in TEAS for b in TEAS for c in TEAS]) == {"/wiki/{id}"}


def test_an_id_that_a_write_returned_is_recognized_in_any_format():
    made = call("POST /boxes", {"title": "Shop"}, {"data": {"id": "KGvaJsuy"}}, 201)
    assert templates([made, call("GET /boxes/KGvaJsuy")]) == {"/boxes", "/boxes/{id}"}


def test_declared_routes_win_with_the_most_literal_first_and_the_rest_is_inferred():
    declared = ["/users/{name}", "/users/{name}.json", "/users/me"]
    paths = ["/users/kim", "/users/a%2Fb", "/users/kim.json", "/users/me", "/orders/7"]
    assert templates([call(f"GET {path}") for path in paths], declared) == {*declared, "/orders/{id}"}


@pytest.mark.parametrize(
    ("line", "body", "operation"),
    [
        ("POST /graphql", {"query": "query Teas { teas { id } }"}, ("Teas", False)),
        ("POST /graphql", {"query": "mutation Buy { buy { id } }"}, ("Buy", True)),
        ("POST /rpc", {"jsonrpc": "2.0", "method": "tea.buy"}, ("tea.buy", True)),
        ("GET /account/logout?next=/", b"", ("", True)),
        ("GET /orders?next=/logout", b"", ("", False)),
    ],
)
def test_an_operation_has_a_name_and_says_whether_it_writes(line, body, operation):
    assert operation_of(View(request(line, body))) == operation


QUERY = {"query": "query Mine($n: Int = 2) { me { ...Who @include(if: true) teas(first: $n) { id } } }"}
RESULT = {"data": {"me": None}}


@pytest.mark.parametrize(
    ("line", "body", "answer", "writes"),
    [
        ("POST /graphql", QUERY, response(RESULT), False),
        ("POST /graphql", [QUERY, QUERY], response([RESULT, RESULT]), False),
        ("POST /graphql", QUERY["query"], response(RESULT), False),
        ("POST /graphql", QUERY, response("log in", 401), False),
        ("DELETE /series?query=%7Bapp%3D%22web%22%7D", b"", response(RESULT), True),
        ("DELETE /saved?operationName=Mine&extensions=x", b"", response(RESULT), True),
        ("PUT /saved/mine", QUERY, response(RESULT), True),
        ("POST /saved?query=%7Bme%7D", {"name": "mine"}, response(RESULT), True),
        ("POST /saved", QUERY | {"name": "mine"}, response(RESULT), True),
        ("POST /saved", QUERY, response({"id": 1}), True),
        ("POST /saved", QUERY, response(RESULT, 201), True),
        ("POST /alerts", {"query": '{app="web"}'}, response(RESULT), True),
        ("POST /batch", [QUERY, {"delete": 1}], response([RESULT, RESULT]), True),
    ],
)
def test_only_a_graphql_post_with_a_graphql_answer_is_a_read(line, body, answer, writes):
    assert operation_of(View(request(line, body)), answer).writes == writes
