import hashlib

from tests.curate.reduce.tape_and_reduce import call, kept, reduced

TOKEN = hashlib.sha1(b"token").hexdigest()
LOGIN = call("POST /login", {"user": "robot", "password": "Tr0ub4dor-and-3"}, {"token": TOKEN, "user_id": 7})


def order(number, state="paid", **who):
    return [
        call("POST /orders", {"user_id": 7}, {"id": number}, 201, **who),
        call(f"POST /orders/{number}/lines", {"tea": "chai"}, {"ok": True}, **who),
        call(f"POST /orders/{number}/lines", {"tea": "chai"}, {"ok": True}, **who),
        call(f"GET /orders/{number}", answer={"id": number, "state": state}, **who),
    ]


def events(count=20, **who):
    return [call("POST /events", {"kind": "ping"}, status=202, **who)] * count


def test_a_read_on_each_side_of_a_write_survives():
    assert kept([call("GET /cart"), call("POST /cart"), call("GET /cart"), call("GET /cart")]) == [1, 2, 3]


def test_scenarios_stay_whole_and_share_their_login():
    orders = [each for n in range(1, 21) for each in order(n, "lost" if n == 9 else "paid", token=TOKEN)]
    reduction = reduced([LOGIN, *orders])
    assert [case.seq for case in reduction.suite.cases] == [1, 2, 3, 4, 5, 34, 35, 36, 37]
    assert reduction.dropped_writes == 7 * 3
    assert reduction.expected == []


def test_a_short_session_keeps_writes_that_no_id_links():
    def visit(by, total):
        add = call("POST /cart", {"tea": "chai"}, by=by)
        return [add, add, call("POST /checkout", answer={"total": total}, by=by)]

    assert kept([*visit("a", 5), *visit("b", 5), *visit("c", None)]) == [1, 2, 3, 7, 8, 9]


def test_a_long_session_keeps_its_rare_writes_and_drops_its_repeats():
    switch = call("POST /maintenance", answer={"ok": True})
    seqs = kept([*events(), switch, switch, *events(), call("GET /report")])
    assert seqs == [1, 21, 22, 43]


def test_names_that_the_client_chose_tie_a_scenario():
    def shelf(name, size):
        return [
            call("POST /shelves", {"name": name}, status=201, by=f"{name} 1"),
            call(f"PUT /shelves/{name}/jars/green", {"full": True}, status=201, by=f"{name} 2"),
            call(f"GET /shelves/{name}/jars/green", answer={"shelf": name, "size": size}, by=f"{name} 3"),
        ]

    names = ["north-a", "north-b", "north-c", "north-d", "north-e", "north-f"]
    reduction = reduced([each for name in names for each in shelf(name, None if name == "north-d" else 1)])
    assert [case.seq for case in reduction.suite.cases] == [1, 2, 3, 10, 11, 12]
    assert reduction.expected == []


def test_an_account_is_kept_for_whoever_uses_its_password():
    sign_ups = [call("POST /members", {"password": f"Pass-word-{n}xyz"}, status=201, by=str(n)) for n in range(5)]
    assert {4, 6} <= set(kept([*sign_ups, call("GET /me", headers={"X-Password": "Pass-word-3xyz"})])) <= {1, 4, 6}


def test_a_shared_resource_does_not_join_scenarios():
    posts = [call("POST /forums/5/posts", {}, {"id": n, "spam": n == 17}, 201, by=str(n)) for n in range(1, 31)]
    assert kept([call("POST /forums", {}, {"id": 5}, 201), *posts]) == [1, 2, 18]


def test_orders_that_mention_products_do_not_chain_the_whole_tape_together():
    products = [call("POST /products", {}, {"id": n}, 201) for n in range(1, 41)]
    lines = ([{"product_id": n}, {"product_id": n + 1}] for n in range(1, 40))
    orders = [call("POST /orders", each, {"id": n, "late": n == 20}, 201) for n, each in enumerate(lines, 1)]
    assert kept([*products, *orders]) == [1, 2, 20, 21, 41, 60]


def test_a_scenario_with_its_own_data_is_preferred_to_a_cheaper_read_of_what_was_there():
    there_before = call("GET /orders/900", answer={"id": 900, "state": "paid"}, by="other")
    traffic = [there_before, call("POST /orders", {}, {"id": 1}, 201, by="maker"), order(1, by="other")[-1]]
    assert kept(traffic) == [2, 3]


def test_a_read_keeps_the_write_that_gave_it_its_feature():
    clear = [call(f"DELETE /teas/{n}", status=204, by=str(n)) for n in range(1, 6)]
    assert {4, 6} <= set(kept([*clear, call("GET /teas/4", status=404)])) <= {1, 4, 6}


def test_the_read_that_waited_for_a_background_write_stays_with_it():
    def job(number, name):
        return [
            call(f"PUT /{name}", {"n": 1}, {"task": number}, 202),
            call(f"GET /tasks/{number}", answer={"done": True}),
        ]

    assert kept([*job(1, "teas"), *job(2, "mugs")]) == [1, 2, 3, 4]
