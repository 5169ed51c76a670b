"""Share the cases of a run among machines, so that each has about as much recorded time."""

import hashlib
import heapq
import re
from collections.abc import Sequence

from tapedeck.errors import UsageError
from tapedeck.model.suite import Case
from tapedeck.model.verdict import Shard

_LEAST_SECONDS = 0.001  # an imported case may have no time at all


def read_shard(text: str, cases: Sequence[Case]) -> Shard:
    """The shard `I/N` of these cases."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f'--shard: "{text}" is no shard', "write it like 2/4; the first of four is 1/4")
    count, judged = int(match[2]), sum(not case.skip for case in cases)
    if count > judged:
        raise UsageError(f"--shard: {count} shards cannot share {judged} cases", f"use {judged} or fewer")
    digest = hashlib.sha256()
    for case in cases:
        digest.update(repr((case.id, case.elapsed, case.skip, case.response.status)).encode() + case.response.body)
    return Shard(int(match[1]), count, digest.hexdigest()[:12])


def cases_of(shard: Shard, cases: Sequence[Case]) -> list[Case]:
    """The slowest case that is left goes to the shard that has the least so far. Every machine works out the same."""
    loads = [(0.0, number) for number in range(1, shard.count + 1)]
    ours = set()
    for case in sorted(cases, key=lambda case: (bool(case.skip), -case.elapsed)):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + (0 if case.skip else max(case.elapsed, _LEAST_SECONDS)), number))
        if number == shard.number:
            ours.add(case.id)
    return [case for case in cases if case.id in ours]
