import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from tapedeck.tape.file import Tape
from tests.kit import free_port, serve
from tests.record.recorder_setup import ask

SCRIPT = Path(__file__).parents[2] / "addons" / "record.py"


def test_mitmdump_writes_a_sanitized_tape():
    with serve(lambda _: {"token": "CANARY-12345678"}) as service:
        run = SimpleNamespace(port=free_port())
        mode = f"reverse:{service.url}@127.0.0.1:{run.port}"
        argv = [Path(sys.executable).with_name("mitmdump"), "-s", SCRIPT, "--mode", mode, "--set", "confdir=mitm"]
        argv += ["--set", "tape=t.tape", "--set", "flow_detail=0"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, env={"PYTHONUNBUFFERED": "1"}) as child:
            try:
                assert any(b"recording to t.tape" in line for line in child.stdout)
                assert b"CANARY" in ask(run, "GET /login").body
            finally:
                child.send_signal(signal.SIGTERM)
            assert b"sealed t.tape" in child.stdout.read()
    [exchange] = Tape(Path("t.tape"))
    assert (exchange.origin, exchange.via) == (service.url, f"http://127.0.0.1:{run.port}")
    assert b"token" in exchange.response.body and b"CANARY" not in exchange.response.body
