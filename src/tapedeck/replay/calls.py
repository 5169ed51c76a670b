"""Serve a suite's dependencies during one pass, and sanitize the calls that the service made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from tapedeck.config.keys import named_secrets
from tapedeck.dependencies.listeners import Listeners, with_environment
from tapedeck.dependencies.responder import AnswerOptions, CallResponder
from tapedeck.dependencies.urls import settings_by_name, variable_of
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Exchange, Sanitized, describe_dependencies
from tapedeck.model.phrases import list_some
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.redact.request_signatures import SignatureLearner
from tapedeck.redact.sanitizer import Sanitizer, call_to_exchange
from tapedeck.replay.sender import Unanswered


class ServedDependencies:
    """Answers the service's calls during one pass, and collects them in sanitized form."""

    def __init__(
        self, suite: Suite, cases: Sequence[Case], sanitizer: Sanitizer, how: AnswerOptions, *, learning: bool
    ) -> None:
        self.responder = CallResponder(suite, cases, how, learning=learning)
        self._listeners = Listeners(suite.dependencies, self.responder.answer, passes_others=False)
        self._sanitizer, named = sanitizer, named_secrets()
        for secret in (secret for sandbox in how.sandboxes.values() for secret in sandbox.secrets):
            sanitizer.vault.learn(secret, "credential", sure=True)
        self._signatures = SignatureLearner(sanitizer.vault, named)
        for call in (call for case in (*suite.cases, *cases) for call in case.calls):
            if call.signatures and all(each.scheme and each.scheme.secret in named for each in call.signatures):
                self._signatures.remember(call_to_exchange(call))

    @contextmanager
    def listen(self, settings: ReplaySettings) -> Iterator[Mapping[str, str]]:
        """Open the dependencies' ports, and yield the environment variables that point a service at them."""
        listeners, is_app = self._listeners, settings.target.app is not None
        with (
            listeners.listen(settings.dependencies, starts_service=is_app or bool(settings.service.start)),
            with_environment(listeners.variables if is_app else {}),
        ):
            yield listeners.variables

    def with_stored_urls(self, answer: Exchange) -> Exchange:
        return replace(answer, response=self._listeners.with_stored_urls(answer.response))

    def sanitized_calls(self, only: str = "") -> dict[str, list[Sanitized]]:
        """The sanitized calls, by case id. They may hold a secret that is learned later, until `attach` is called."""
        by_case = self.responder.calls_by_case()
        return {name: list(map(self._sanitize, calls)) for name, calls in by_case.items() if only in ("", name)}

    def attach(self, answer: Sanitized, calls: Sequence[Sanitized]) -> Sanitized:
        """The answer with its calls, which are sanitized again with all the secrets that are known by now."""
        again = (self._signatures.attach(self._sanitizer.sanitize(call), call.signatures) for call in calls)
        return replace(answer, calls=tuple(again)) if calls else answer

    def notes(self) -> list[str]:
        if not (hosts := sorted(map(self._sanitizer.scrub_text, self._listeners.other_hosts))):
            return []
        return [f"the service was refused {list_some(hosts)}: record it with --dependency, or list it in NO_PROXY"]

    def _sanitize(self, call: Exchange) -> Sanitized:
        call, signatures = self._signatures.extract(call)
        return self._signatures.attach(self._sanitizer.sanitize(call), signatures)


def check_dependency_names(suite: Suite, settings: Iterable[DependencySetting]) -> None:
    """Fail if a `[[dependency]]` is not in the suite: it would not be served, and the real one might be called."""
    if unknown := sorted(settings_by_name(settings).keys() - {each.name for each in suite.dependencies}):
        hint = describe_dependencies(suite.dependencies)
        hint += f"; calibrate --dependency {unknown[0]}=URL takes the calls from a sandbox"
        raise ConfigError(f"the suite has no dependency {unknown[0]}, which a [[dependency]] names", hint)


def uncalled_dependencies(cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered]) -> list[str]:
    """The dependencies that got no call at all, although cases that were answered expect some."""
    answered = [(case, each) for case, each in zip(cases, answers, strict=True) if isinstance(each, Sanitized)]
    expected = {call.dependency for case, _ in answered for call in case.own_calls}
    return sorted(expected - {call.dependency for _, answer in answered for call in answer.calls})


def describe_uncalled(names: Sequence[str]) -> tuple[str, str]:
    """The error message and the hint for dependencies that got no call."""
    variables = ", ".join(map(variable_of, names))
    return (
        f"no call came to {', '.join(names)}, so the service may have called the real one",
        f"it must use {variables}, the proxy variables, or the port of a [[dependency]]",
    )
