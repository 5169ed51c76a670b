"""How building and checking contracts grow with the tape: `python -m tests.bench.contract_scaling`."""

import tempfile
import time
from pathlib import Path

from tapedeck import build_contracts, check_contracts
from tapedeck.model.exchange import TapeHeader
from tapedeck.model.progress import finish
from tapedeck.storage.tape.file import write_tape
from tests.kit import request, sanitized

SIZES = (2_000, 20_000)


def exchanges(count):
    for n in range(count):
        items = [{"sku": f"sku {n + k}", "quantity": k} for k in range(3)]
        order = {"id": n, "state": "open", "at": "2026-03-01T09:30:00Z", "items": items, "by_user": {str(n): 1.5}}
        yield sanitized(request(f"GET /orders/{n}", headers={"User-Agent": f"app-{n % 5}"}), order)


def cpu_seconds(folder, count):
    finish(write_tape(folder / "t.tape", TapeHeader(key_fingerprint=""), exchanges(count)))
    began = time.process_time()
    build_contracts(folder / "t.tape", folder / "c")
    built = time.process_time()
    report = check_contracts(folder / "c", tapes=folder / "t.tape")
    assert report.summary.exit_code == 0
    return built - began, time.process_time() - built


def main():
    with tempfile.TemporaryDirectory() as folder:
        cpu_seconds(Path(folder), 10)  # so that no import is timed
    seconds = []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(cpu_seconds(Path(folder), count))
    for name, small, large in zip(("build", "check"), *seconds, strict=True):
        print(f"{name}: {SIZES[1] // SIZES[0]}x the exchanges cost {large / small:.1f}x the CPU ({large:.1f} s)")


if __name__ == "__main__":
    main()
