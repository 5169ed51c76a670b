"""Seal and reduce N and 10 N exchanges of a busy shop, each with a new token.

Run as `python -m tests.bench.reduction [N] [--token-per-visit]`, on Linux. Each trial has processes of its own. The
small size is measured before and after the large one, since a machine's speed drifts. It fails if the large tape
reduces to more than 1%, a planted one-off is dropped, a step takes 1 GiB, or a CPU ratio is over 12.
"""

import contextlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean

from tapedeck.ingest.tape_builder import TapeBuilder
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules, ReduceRules
from tapedeck.reduce.build_suite import build_suite
from tapedeck.suite.folder import write_suite
from tapedeck.tape.file import Tape
from tests.reduce.shop_traffic import ONE_OFFS, traffic

MAX_RATIO, MAX_SHARE, MAX_MIB = 12, 0.01, 1024
TAPE = Path("staging.tape")


def measure(work):
    start = time.process_time()
    outcome = work()
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, outcome


def seal(count, new_tokens):
    one_offs = {}
    with TapeBuilder(TAPE, RedactRules(), force=True) as builder:
        for exchange in traffic(count, new_tokens=new_tokens, seen=one_offs):
            builder.add(exchange)
        return *measure(builder.seal)[:2], one_offs


def reduce():
    def work():
        suite = finish(build_suite([Tape(TAPE)], ReduceRules())).suite
        write_suite(suite, Path("suite"), force=True)
        return {case.seq for case in suite.cases}

    return measure(work)


def trial(count, new_tokens):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        return fresh.submit(seal, count, new_tokens).result(), fresh.submit(reduce).result()


def meets_limits(count, new_tokens):
    print("a new token in every exchange" if new_tokens else "a token for each visit")
    before, large, after = (trial(size, new_tokens) for size in (count, 10 * count, count))
    checks = []
    for name, first, (seconds, mib, _), last in zip(("seal", "reduce"), before, large, after, strict=True):
        small = mean([first[0], last[0]])
        print(f"  {name:<6} {small:6.1f} s {seconds:6.1f} s {seconds / small:5.1f}x   {first[1]:.0f} MiB {mib:.0f} MiB")
        checks += [seconds / small <= MAX_RATIO, mib < MAX_MIB]
    (*_, one_offs), (*_, kept) = large
    found, share = len(kept.intersection(one_offs.values())), len(kept) / (10 * count)
    print(
        f"  {10 * count:,} exchanges, {len(kept)} cases ({share:.2%}), {found} of {len(ONE_OFFS)} one-offs", flush=True
    )
    return all(checks) and share <= MAX_SHARE and found == len(ONE_OFFS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        size = next((int(word) for word in sys.argv[1:] if word.isdigit()), 20_000)
        sys.exit(not meets_limits(size, new_tokens="--token-per-visit" not in sys.argv))
