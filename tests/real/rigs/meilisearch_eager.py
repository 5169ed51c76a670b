"""The Meilisearch rig with a client that polls as the official ones do: at once, and then every 50 ms.

Needs micromamba.

The number of requests differs from play to play, so the first play, the recorded one, works out CHANGED and BORDERLINE.
"""

from tests.real import rig
from tests.real.rigs import meilisearch as patient
from tests.real.rigs.meilisearch import NAME, PREEXISTING, READY_PATH, SECRETS, install, serve  # noqa: F401

patient.FIRST_POLL, patient.NEXT_POLL = 0, 0.05
CHANGED, BORDERLINE, POLLS = set(), set(), True


def drive(call):
    paths, steps = [None], [0]  # steps[n] is the position of request n in the patient client's script

    def counted(method, path, *args, **more):
        steps.append(steps[-1] + (path != paths[-1] or not path.startswith("/tasks/")))
        paths.append(path)
        return call(method, path, *args, **more)

    counted.headers = call.headers
    patient.drive(counted)
    if not CHANGED:
        CHANGED.update(n for n, step in enumerate(steps) if step in patient.CHANGED)
        BORDERLINE.update(n for n, step in enumerate(steps) if step in patient.BORDERLINE)


if __name__ == "__main__":
    rig.main(NAME, install, serve, drive)
