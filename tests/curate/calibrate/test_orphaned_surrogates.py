import json
from urllib.request import Request, urlopen

import tapedeck
from tests.kit import serve


def shop(full_name):
    def answer(request):
        return {"full_name": full_name} if request.method == "GET" else json.loads(request.body)

    return answer


def test_a_name_that_only_stagings_answer_showed_is_still_known_for_a_surrogate(cli):
    with serve(shop("Marta Keller")) as staging, tapedeck.recording("t.tape", target=staging.url) as url:
        urlopen(f"{url}/me").close()
        order = {"ship_to": {"name": "Marta Keller", "street": "Rosenweg 4", "city": "Bonn"}}
        urlopen(Request(f"{url}/orders", json.dumps(order).encode(), {"Content-Type": "application/json"})).close()
    tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
    with serve(shop("Test User")) as ci:
        tapedeck.calibrate_suite("suite", target=ci.url, reset="true")
        tapedeck.assert_passed(tapedeck.replay_suite("suite", target=ci.url))
    scanned = cli("scan", "suite")
    assert scanned.code == 0, scanned.stdout
