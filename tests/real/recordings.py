"""Record several runs of a rig into the archive that tests/values/test_real_services.py reads."""

import argparse
import os
import socket
import tarfile
import tempfile
import time
from pathlib import Path

from tests.real import rig
from tests.real.check import TAPEDECK, RigCheck, free_port, load_rig, running, url

FOLDER = Path(__file__).parent.with_name("verdict") / "values" / "recordings"
KEY = "5e" * 32  # the services and their secrets last for one run, so the key need not be secret
RUNS = {"first": "old", "second": "old", "slow": "old", "fourth": "old", "same": "old", "new": "new"}


class SlowClient(rig.Client):
    def __call__(self, *args, **options):
        time.sleep(0.07)
        return super().__call__(*args, **options)


def record(check, run):
    proxy = free_port()
    with check.service(RUNS[run]) as port:
        argv = [*TAPEDECK, "record", "--target", url(port), "--port", str(proxy), "-o", f"{run}.tape"]
        env = os.environ | check.secrets | {"TAPEDECK_KEY": KEY}
        with running(argv, lambda: socket.create_connection(("127.0.0.1", proxy)), cwd=check.work, env=env):
            check.rig.drive((SlowClient if run == "slow" else rig.Client)(url(proxy)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rig")
    name = parser.parse_args().rig
    module = load_rig(name)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
        for run, build in RUNS.items():
            module.install(build)
            record(RigCheck(module, Path(scratch)), run)
            archive.add(Path(scratch, f"{run}.tape"), f"{run}.tape")


if __name__ == "__main__":
    main()
