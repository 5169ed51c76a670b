"""CPU per request of `tapedeck record` against `mitmdump -q -w`, on 2 KB of JSON at 16 connections.

Run as `python -m tests.bench.recording_cpu [REQUESTS]`, on Linux. Each proxy's own CPU is counted from the end of a
warm-up: once up to the last response, and once up to its exit, which for tapedeck includes the seal. The rounds
alternate, and the medians are shown. It fails if a ratio is over 0.85.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tapedeck.storage.tape.file import Tape
from tests.kit import free_port

MAX_RATIO, CONNECTIONS, ROUNDS, WARM_UP = 0.85, 16, 3, 160
BIN = Path(sys.executable).parent


def order(number):
    items = [
        {"sku": f"tea-{n}", "title": "Second flush, loose leaf", "quantity": n, "price": 4.5 + n, "gift": None}
        for n in range(18)
    ]
    customer = {"id": number % 50, "email": f"customer{number % 50}@shop.test"}
    return json.dumps({"id": number, "created": "2026-03-01T09:30:00Z", "customer": customer, "items": items}).encode()


async def service(reader, writer):
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = order(int(head.split()[1].rpartition(b"/")[2]))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n")
            writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


async def client(port, numbers):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    token = hashlib.sha256(b"%d" % numbers[0]).hexdigest()
    for number in numbers:
        writer.write(f"GET /orders/{number} HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        await reader.readexactly(len(order(number)))
    writer.close()


async def load(port, count):
    await asyncio.gather(*(client(port, range(n, count, CONNECTIONS)) for n in range(CONNECTIONS)))
    await asyncio.sleep(0.5)  # lets the proxy finish its background work


def cpu_so_far(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def measure(argv, port, count):
    """Microseconds per request: while serving, and in all."""
    child = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        async with asyncio.timeout(60 + count / 100):
            while True:
                with contextlib.suppress(ConnectionRefusedError):
                    await load(port, WARM_UP)
                    break
                await asyncio.sleep(0.1)
            start = cpu_so_far(child.pid)
            await load(port, count)
            serving = cpu_so_far(child.pid)
    finally:
        child.send_signal(signal.SIGTERM)
        _, _, usage = await asyncio.to_thread(os.wait4, child.pid, 0)
    return [(end - start) / count * 1e6 for end in (serving, usage.ru_utime + usage.ru_stime)]


async def main(count):
    server, port = await asyncio.start_server(service, "127.0.0.1", 0), free_port()
    target = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    commands = {
        "mitmdump": ["-q", "-w", "flows", "--mode", f"reverse:{target}@127.0.0.1:{port}", "--set", "confdir=mitm"],
        "tapedeck": ["record", "--target", target, "--port", str(port), "-o", "t.tape", "--force"],
    }
    runs = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, words in commands.items():
            runs[name].append(await measure([BIN / name, *words], port, count))
        assert sum(each.response.status == 200 for each in Tape(Path("t.tape"))) == WARM_UP + count
    theirs, ours = ([statistics.median(column) for column in zip(*rows, strict=True)] for rows in runs.values())
    print(f"{count:,} requests for {len(order(0)):,} bytes, in µs of CPU each")
    for what, base, own in zip(("while serving", "with the seal"), theirs, ours, strict=True):
        print(f"{what}: mitmdump {base:.0f}, tapedeck {own:.0f}, {own / base:.2f}x")
    return any(own / base > MAX_RATIO for base, own in zip(theirs, ours, strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 4000)))
