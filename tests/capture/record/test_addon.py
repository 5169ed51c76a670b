import gzip
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tapedeck.storage.tape.file import Tape
from tests.capture.record.recorder_setup import ask
from tests.kit import free_port, response, serve

SCRIPT = Path(__file__).parents[3] / "addons" / "record.py"


MITMDUMP = [Path(sys.executable).with_name("mitmdump"), "-s", SCRIPT, "--set", "confdir=mitm", "--set", "flow_detail=0"]


@contextmanager
def mitmdump(service, *flags):
    run = SimpleNamespace(port=free_port())
    argv = [*MITMDUMP, "--mode", f"reverse:{service.url}@127.0.0.1:{run.port}", "--set", "tape=t.tape", *flags]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env={"PYTHONUNBUFFERED": "1"}) as child:
        try:
            assert any(b"recording to t.tape" in line for line in child.stdout)
            yield run
        finally:
            child.send_signal(signal.SIGTERM)
        assert b"sealed t.tape" in child.stdout.read()


def test_mitmdump_writes_the_same_sanitized_tape_from_traffic_and_from_its_flow_file():
    compressed = response(gzip.compress(b'{"token":"CANARY-12345678"}'), headers={"Content-Encoding": "gzip"})
    answers = {"/login": compressed, "/big": b"." * 70_000, "/none": iter(())}
    with serve(lambda asked: answers[asked.target]) as service, mitmdump(service, "-w", "flows") as run:
        assert [ask(run, f"GET {target}").status for target in answers] == [200, 200, 502]
    subprocess.run([*MITMDUMP, "-q", "-n", "-r", "flows", "--set", "tape=read.tape"], check=True, timeout=60, env={})
    (login, big), (read_login, read_big) = Tape(Path("t.tape")), Tape(Path("read.tape"))
    assert (login.origin, login.via) == (service.url, f"http://127.0.0.1:{run.port}")
    assert b"token" in login.response.body and b"CANARY" not in login.response.body
    assert read_login == login
    assert (len(big.response.body), read_big.response.flaw) == (70_000, "unknown")


def test_a_body_that_mitmproxy_streams_or_another_addon_handles_is_kept_or_marked():
    Path("local.txt").write_text("," * 70_000)
    Path("upper.py").write_text(
        "def responseheaders(f):\n    if f.request.path == '/upper':\n        f.response.stream = bytes.upper\n"
    )
    flags = "--set", "stream_large_bodies=10", "-s", "upper.py", "--map-local", "|/local|local.txt"
    with serve(lambda _: "green tea " * 9) as service, mitmdump(service, *flags) as run:
        ask(run, "POST /", "black tea " * 9)
        assert ask(run, "GET /upper").body == b"GREEN TEA " * 9
        ask(run, "GET /local")
    streamed, upper, local = Tape(Path("t.tape"))
    assert (streamed.request.body, streamed.response.body) == (b"black tea " * 9, b"green tea " * 9)
    assert (upper.response.flaw, len(local.response.body)) == ("unknown", 70_000)
