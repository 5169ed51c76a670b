"""The secrets that a run has been given, and what follows from them."""

import os
from collections.abc import Iterable, Mapping

from tapedeck.config.keys import find_key, named_secrets
from tapedeck.errors import MissingSecretError
from tapedeck.model.exchange import Request
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.reveal import Revealer
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.redact.surrogates import fingerprint

_REFUSALS = (401, 403, 407)


class Access:
    def __init__(self, suite: Suite, key: bytes | None = None, named: Mapping[str, str] | None = None) -> None:
        """Without the recording's key, a passing one serves: it hides as well, but its surrogates are others."""
        self._suite = suite
        self._named = named_secrets() if named is None else named
        self.key = key or find_key() or os.urandom(32)
        self.keyed = fingerprint(self.key) == suite.key_fingerprint
        self.supplied = {secret.name: secret for secret in suite.secrets if secret.name in self._named}
        self._revealer = Revealer({secret.surrogate: self._named[name] for name, secret in self.supplied.items()})

    def demand(self, cases: Iterable[Case]) -> None:
        """Fail before anything is sent if a case needs a secret that is not there."""
        carried = {name for case in cases if not case.skip for name in case.secrets}
        missing = [s for s in self._suite.secrets if s.required and s.name in carried and s.name not in self.supplied]
        if missing:
            raise MissingSecretError(
                f"the suite needs {_variables(missing)}", "set each to the value that the target accepts"
            )

    def revealed(self, case: Case, request: Request) -> Request:
        return self._revealer.reveal(request) if not self.supplied.keys().isdisjoint(case.secrets) else request

    def sanitizer(self) -> Sanitizer:
        """For live exchanges. A supplied secret gets its golden surrogate, whatever its value is here."""
        sanitizer = Sanitizer(self.key, places=self._suite.places)
        for secret in self._suite.secrets:
            sanitizer.vault.admit(secret.surrogate, secret.kind)
        for name, value in self._named.items():
            stand_in = self.supplied[name].surrogate if name in self.supplied else ""
            sanitizer.vault.learn(value, "credential", name=name, stand_in=stand_in)
        return sanitizer

    def check_accepted(self, statuses: Iterable[tuple[Case, int]]) -> None:
        """Fail with one error if the target refused a surrogate at its first use, and calibration never saw it work."""
        untried = {s.name: s for s in self._suite.secrets if s.name and s.name not in self.supplied}
        refused: dict[Secret, str] = {}
        for case, status in statuses:
            if case.response.status < 400:
                first_use = [untried.pop(name) for name in case.secrets if name in untried]
                if status in _REFUSALS and first_use and not case.calibrated:
                    refused |= dict.fromkeys(first_use, f"{status} to {case.route}")
        if refused:
            raise MissingSecretError(
                f"the target refused a surrogate ({next(iter(refused.values()))}): the suite needs {_variables(refused)}",
                "set each to a real value that the target accepts",
            )


def _variables(secrets: Iterable[Secret]) -> str:
    return ", ".join(secret.variable for secret in secrets)
