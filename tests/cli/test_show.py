import json
from pathlib import Path

from tests.kit import NOW, ORIGIN, sanitized
from tests.storage.tape.test_tape import FROZEN, OFFSETS, save_as_tape, with_flipped_bit, write


def test_the_table(cli):
    assert cli("show", FROZEN).stdout.splitlines() == [
        "   seq  status      time       size  request",
        "     1     201     10 ms    5 bytes  POST /login",
        "     2     200     10 ms    9 bytes  GET /f/a%2Fb/../c?t=b&t=a&flag&e=  (incomplete)",
        "     3     204     10 ms    0 bytes  DELETE /orders/7",
    ]


def test_json_lines_hold_text_as_text_and_other_bytes_in_base64(cli):
    first, second, _ = map(json.loads, cli("show", FROZEN, "--json").stdout.splitlines())
    assert (first["seq"], first["started"], first["client"]) == (1, NOW, "web")
    assert first["request"] == {
        "method": "POST",
        "url": f"{ORIGIN}/login",
        "headers": [["Content-Type", "application/json"]],
        "body": '{"password": "qzv81kkd"}',
    }
    cookies = [["Set-Cookie", "a=1"], ["set-cookie", "b=é"]]
    assert first["response"] == {"status": 201, "headers": cookies, "body_base64": "Y2Fm6QA="}
    assert second["response"]["flaw"] == "incomplete"


def test_one_exchange_in_full(cli):
    stdout = cli("show", FROZEN, 1).stdout
    for part in (f"POST {ORIGIN}/login", "Set-Cookie: a=1", "5 bytes that are not text", "request $.password"):
        assert part in stdout
    assert "/orders" not in stdout
    code, _, stderr = cli("show", FROZEN, 4)
    assert code == 2 and "no exchange 4; it holds 3" in stderr


def test_recorded_text_cannot_drive_the_terminal(cli):
    write(Path("t.tape"), [sanitized("GET /[red]\x1b[2J", "\x1b]0;title\x07")])
    for more in ((), (1,), ("--json",)):
        stdout = cli("show", "t.tape", *more).stdout
        assert "[red]" in stdout and "\x1b" not in stdout


def test_a_damaged_tape_names_the_place_and_the_command_that_salvages_it(cli):
    code, _, stderr = cli("show", save_as_tape(with_flipped_bit(OFFSETS[1] + 30)))
    assert code == 2 and f"bad.tape: damaged at offset {OFFSETS[1]}" in stderr
    assert "tapedeck salvage bad.tape -o NEW_TAPE" in stderr
    assert cli("salvage", "bad.tape", "-o", "bad.tape").code == 2
    assert cli("salvage", "bad.tape", "-o", "new.tape").stdout == "new.tape: 2 exchanges kept; 1 lost\n"
