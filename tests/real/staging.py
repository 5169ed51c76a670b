"""Record Gitea on one set of data, and calibrate on another, with nothing but the accounts and the rules in RULES.

usage: python -m tests.real.staging [--keep DIR]        (needs micromamba and git)

The builds are `staging`, `ci`, and `leaky`, which is CI's data with the private repositories made public.
"""

import argparse
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.real import leaks, rig
from tests.real.check import SAME_BUILD_RUNS, TAPEDECK, RigCheck, free_port, running
from tests.real.rigs import gitea

READY_PATH = gitea.READY_PATH
STAGING = {"marta": "Gt4-marta-oak-5512!", "jonas": "Gt4-jonas-ash-7740!"}
CI = {"ci-one": "Gt4-ci-pass-0001!", "ci-two": "Gt4-ci-pass-0001!"}
REPOSITORIES = {"staging": (["billing", "ledger", "notes"], ["mobile", "docs"]), "ci": (["fixture-a"], ["fixture-b"])}
PREEXISTING = {"CI_PASSWORD": CI["ci-one"]}
ACCOUNTS = "".join(f'[[account]]\nlogin = "{login}"\nsecret = "CI_PASSWORD"\n' for login in CI)
RULES = ""


def serve(build, port, tmp):
    """The service listens on another port until its data is loaded, so that it is never ready too early."""
    users = STAGING if build == "staging" else CI
    shutil.copy(gitea.install("old") / "bin/gitea", tmp)
    (tmp / "app.ini").write_text(gitea.CONFIG.format(port=(early := free_port()), tmp=tmp))
    how, command = rig.unprivileged(tmp), [tmp / "gitea", "--work-path", tmp, "--config", tmp / "app.ini"]
    subprocess.check_call([*command, "migrate"], **how)
    for name, password in users.items():
        account = ["--username", name, "--password", password, "--email", f"{name}@corp-mail.de"]
        subprocess.check_call([*command, "admin", "user", "create", *account, "--must-change-password=false"], **how)
    with running([*command, "web"], lambda: socket.create_connection(("127.0.0.1", early)), **how):
        load(rig.Client(f"http://127.0.0.1:{early}"), build, users)
    (tmp / "app.ini").write_text(gitea.CONFIG.format(port=port, tmp=tmp))
    rig.run([*command, "web"], **how)


def load(call, build, users):
    is_staging = build == "staging"
    for (user, password), names in zip(users.items(), REPOSITORIES["staging" if is_staging else "ci"], strict=True):
        call.headers |= rig.basic(user, password)
        for name in names:
            call("POST", "/api/v1/user/repos", 201, {"name": name, "private": build != "leaky"})
            repo = f"/api/v1/repos/{user}/{name}"
            for label in ("bug", "ui", "infra")[: 3 if is_staging else 1]:
                call("POST", f"{repo}/labels", 201, {"name": label, "color": "#00aabb"})
            call("POST", f"{repo}/milestones", 201, {"title": "v1"})
            for number in range(6 if is_staging else 2):
                call("POST", f"{repo}/issues", 201, {"title": f"Fault {number}", "closed": number % 2 == 0})
                call("POST", f"{repo}/issues/{number + 1}/comments", 201, {"body": "Seen"})


def drive(call):
    def api(method, path, expect=200, body=None):
        return call(method, "/api/v1" + path, expect, body).json

    seen = {}
    for user, password in STAGING.items():
        call.headers |= rig.basic(user, "Gt4-wrong-0000!")
        api("GET", "/user", 401)
        call.headers |= rig.basic(user, password)
        api("GET", "/user")
        for other in seen.values():
            api("GET", f"/repositories/{other['id']}", 404)
            api("GET", f"/repos/{other['full_name']}", 404)
        seen[user] = chosen = api("GET", "/user/repos")[-1]
        repo = f"/repos/{chosen['full_name']}"
        api("GET", f"/repositories/{chosen['id']}")
        api("GET", repo)
        label, milestone = api("GET", f"{repo}/labels")[-1], api("GET", f"{repo}/milestones")[0]
        api("GET", f"{repo}/labels/{label['id']}")
        issue = f"{repo}/issues/{api('GET', f'{repo}/issues?state=open')[0]['number']}"
        api("GET", issue)
        comment = api("GET", f"{issue}/comments")[0]
        api("PATCH", f"{repo}/issues/comments/{comment['id']}", 200, {"body": "Seen twice"})
        api("POST", f"{issue}/comments", 201, {"body": "On it"})
        due = f"{datetime.now(UTC).date() + timedelta(days=5)}T00:00:00Z"
        new = {"title": "Slow", "labels": [label["id"]], "milestone": milestone["id"], "due_date": due}
        api("GET", f"{repo}/issues/{api('POST', f'{repo}/issues', 201, new)['number']}")
        api("PATCH", issue, 201, {"state": "closed"})
        api("GET", f"{repo}/issues/999", 404)


class StagingCheck(RigCheck):
    def serve_command(self, build, port):
        return [sys.executable, "-m", "tests.real.staging", "--serve", build, str(port)]

    def check(self):
        front = free_port()
        record = [*TAPEDECK, "record", *self.start_flags("staging"), "--port", str(front), "-o", "traffic.tape"]
        with running(record, lambda: socket.create_connection(("127.0.0.1", front)), cwd=self.work, env=self.env):
            drive(rig.Client(f"http://127.0.0.1:{front}"))
        (self.work / "tapedeck.toml").write_text(ACCOUNTS + RULES)
        self.tapedeck("reduce", "traffic.tape", "-o", "suite", "--keep-all", must=True)
        self.tapedeck("calibrate", "suite", *self.start_flags("ci"), must=True)
        runs = [self.replay("suite", *self.start_flags("ci"), **changes)[1] for changes in SAME_BUILD_RUNS]
        verdicts = [case["verdict"] for cases in runs for case in cases.values()]
        alarms = len(verdicts) - verdicts.count("pass")
        self.claim("false alarms", not alarms, f"{alarms} in {len(verdicts)}, with {RULES.count('[[')} rules")
        _, cases = self.replay("suite", *self.start_flags("leaky"))
        served = [case for case in cases.values() if case["status"] == 404 and case["verdict"] == "fail"]
        self.claim("strangers", len(served) == 2, f"{len(served)} of 2 refusals fail on the leaky build")
        leaked = leaks.find({*STAGING.values(), *CI.values()}, self.work)
        self.claim("leaks", not leaked, f"{len(leaked)} of 3")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, help="work in this new folder")
    parser.add_argument("--serve", nargs=2, metavar=("BUILD", "PORT"), help="only run the service")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.serve:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            serve(arguments.serve[0], int(arguments.serve[1]), Path(scratch))
        if arguments.keep:
            arguments.keep.mkdir(parents=True)
        check = StagingCheck(sys.modules[__name__], (arguments.keep or Path(scratch)).resolve())
        check.check()
    sys.exit(not all(holds for _, holds, _ in check.rows))


if __name__ == "__main__":
    main()
