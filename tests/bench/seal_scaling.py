"""CPU and memory of spooling and sealing N and 10 N exchanges. Each has a new token, seen as a secret only later.

Run as `python -m tests.bench.seal_scaling [N]`, on Linux. The seal is that of a crashed recording, which knows no
secret. It fails if a CPU ratio is over 12, or a token is left on the tape.
"""

import contextlib
import hashlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tapedeck.capture.ingest.seal import seal_leftovers
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tapedeck.storage.tape.file import Tape
from tests.kit import exchange, request

MAX_RATIO = 12


def token(number):
    return hashlib.sha1(b"%d" % number).hexdigest()


def spool(tape, count):
    with TapeBuilder(tape, RedactRules(), durable=True) as builder:
        for number in range(count):
            asked = request("POST /grants", headers={"Authorization": f"Bearer {token(number)}"})
            builder.add(exchange(asked, {"id": number, "next": token(number + 1)}))


def seal(tape, count):
    assert finish(seal_leftovers(tape, RedactRules())).exchanges == count


def cost(step, *arguments):
    start = time.process_time()
    step(*arguments)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(count):
    ratios, sizes = [], {Path("small.tape"): count, Path("large.tape"): 10 * count}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for step in (spool, seal):
            (small, low), (large, high) = (fresh.submit(cost, step, *size).result() for size in sizes.items())
            ratios.append(large / small)
            print(f"{step.__name__:<6} {small:6.1f} s {large:6.1f} s {ratios[-1]:5.1f}x   {low:.0f} MiB {high:.0f} MiB")
    left = sum(token(seq).encode() in each.response.body for seq, each in enumerate(Tape(Path("large.tape")), 1))
    print(f"{left} tokens left on the tape")
    return max(ratios) > MAX_RATIO or left > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20_000))
