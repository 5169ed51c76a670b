"""CPU per case of `tapedeck replay` beside its peers, on 2 KB of JSON from nginx at 16 connections.

Run as `python -m tests.bench.replay_cpu [CASES [ROUNDS]]`, with nginx, k6 and newman on the PATH. Each figure is the
whole process, start-up included: the median of three alternating rounds, or one round for the two slow peers. It fails
if a ratio is over its limit.
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.bench.nginx_shop import cpu_seconds, nginx, record_cases, write_flows, write_goldens

BIN, PEERS = Path(sys.executable).parent, Path(__file__).resolve().parent / "peers"
SLOW = ("mitmdump", "newman")
MAX_RATIOS = [
    ("tapedeck", "httpx script", 0.35),
    ("tapedeck, noisy", "httpx script, noisy", 0.5),
    ("tapedeck", "k6", 0.6),
    ("tapedeck", "mitmdump", 0.3),
    ("tapedeck", "newman", 0.1),
    ("tapedeck", "tapedeck, a tenth", 12),
]


def commands(url):
    replay = [BIN / "tapedeck", "replay", "--target", url, "--concurrency", 16]
    script = [sys.executable, PEERS / "with_httpx.py", url]
    k6 = ["k6", "run", "--quiet", "--no-usage-report", "--address", ""]
    return {
        "tapedeck": [*replay, "steady"],
        "tapedeck, noisy": [*replay, "noisy"],
        "tapedeck, a tenth": [*replay, "tenth"],
        "httpx script": [*script, "steady.json"],
        "httpx script, noisy": [*script, "noisy.json", "id", "created"],
        "k6": [*k6, "-e", f"URL={url}", "-e", f"GOLDENS={Path.cwd()}/steady.json", PEERS / "with_k6.js"],
        "mitmdump": [BIN / "mitmdump", "-q", "--set", "confdir=mitm", "-nC", "flows"],
        "newman": [
            "newman",
            "run",
            PEERS / "with_newman.json",
            "-d",
            "steady.json",
            "--silent",
            f"--env-var=url={url}",
        ],
    }


def measure(url, count, rounds):
    steady = list(record_cases(url, "steady", count))
    write_goldens(url, steady, Path("steady"))
    write_goldens(url, steady[: count // 10], Path("tenth"))
    write_goldens(url, list(record_cases(url, "noisy", count)), Path("noisy"))
    write_flows(url, steady, Path("flows"))
    seconds = {name: [] for name in commands(url)}
    for turn in range(rounds):
        for name, argv in commands(url).items():
            if turn == 0 or name not in SLOW:
                seconds[name].append(cpu_seconds(*argv))
                print(f"round {turn + 1}: {name}, {seconds[name][-1]:.2f} s", file=sys.stderr)
    return {name: statistics.median(each) for name, each in seconds.items()}


def main(count=10_000, rounds=3):
    if missing := [name for name in ("nginx", "k6", "newman") if not shutil.which(name)]:
        sys.exit(f"not on the PATH: {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as folder, nginx(Path(folder), count) as url:
        os.chdir(folder)
        seconds = measure(url, count, rounds)
    for name, each in seconds.items():
        print(f"{name:20} {each:7.2f} s {each / count * (10e6 if 'tenth' in name else 1e6):7.0f} µs a case")
    met = [seconds[ours] / seconds[theirs] <= limit for ours, theirs, limit in MAX_RATIOS]
    for (ours, theirs, limit), is_met in zip(MAX_RATIOS, met, strict=True):
        print(
            f"{ours} / {theirs}: {seconds[ours] / seconds[theirs]:.3f}x, at most {limit}x{'' if is_met else '  MISSED'}"
        )
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
