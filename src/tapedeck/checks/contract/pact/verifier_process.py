"""Run the Pact library on one file: `python -m tapedeck.checks.contract.pact.verifier_process JOB`.

It has a process of its own because it prints raw responses, and cannot be interrupted.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path


def main(job_file: Path) -> None:
    """Run the job in the file, and overwrite the file with the results."""
    os.environ |= {"PACT_DO_NOT_TRACK": "true", "NO_PROXY": "*", "no_proxy": "*"}
    from pact import Verifier

    job = json.loads(job_file.read_bytes())
    verifier = Verifier(job["provider"], "127.0.0.1")
    verifier.add_transport(url=job["relay"])
    verifier.add_source(Path(job["pact"]))
    verifier.follow_redirects(False)
    verifier.set_request_timeout(job["milliseconds"])
    if job["state_url"]:
        verifier.state_handler(job["state_url"], body=True)
    with suppress(RuntimeError):  # it says only that some interaction failed
        verifier.verify()
    job_file.write_text(json.dumps(verifier.results), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
