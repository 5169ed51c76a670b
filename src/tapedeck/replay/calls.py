"""Serve a suite's dependencies during one pass, and sanitize the calls that the service made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from tapedeck.config.keys import named_secrets
from tapedeck.effects.calls.bypass import BypassWatch
from tapedeck.effects.calls.listeners import Listeners, with_environment
from tapedeck.effects.calls.responder import AnswerOptions, CallResponder
from tapedeck.effects.calls.silence import Advice, describe_distrust, describe_never_recorded, describe_uncalled
from tapedeck.effects.calls.urls import settings_by_name
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Exchange, Sanitized, describe_dependencies
from tapedeck.model.phrases import list_some
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.redact.request_signatures import SignatureLearner
from tapedeck.redact.sanitizer import Sanitizer, call_to_exchange


class ServedDependencies:
    """Answers the service's calls during one pass, and collects them in sanitized form."""

    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        settings: ReplaySettings,
        sanitizer: Sanitizer,
        how: AnswerOptions,
        *,
        learning: bool,
    ) -> None:
        self._suite, self._settings, self._sandboxes = suite, settings, how.sandboxes
        self.responder = responder = CallResponder(suite, cases, how, learning=learning)
        self._listeners = Listeners(
            suite.dependencies, responder.answer, how.sandboxes, responder.choose_dependency, passes_others=False
        )
        self._unused = unused_dependencies(settings.dependencies)
        self._watch = BypassWatch(suite, settings.comparison, self._listeners.called, self._unused)
        self._is_watching = not learning or how.finds_owners  # a calibration's later runs are of a build that passed
        self._sanitizer, named = sanitizer, named_secrets()
        for secret in (secret for sandbox in how.sandboxes.values() for secret in sandbox.secrets):
            sanitizer.vault.learn(secret, "credential", sure=True)
        self._signatures = SignatureLearner(sanitizer.vault, named)
        for call in (call for case in (*suite.cases, *cases) for call in case.calls):
            if call.signatures and all(each.scheme and each.scheme.secret in named for each in call.signatures):
                self._signatures.remember(call_to_exchange(call))

    @contextmanager
    def listen(self) -> Iterator[Mapping[str, str]]:
        """Open the dependencies' ports, and yield the environment variables that point a service at them."""
        listeners, settings = self._listeners, self._settings
        is_app = settings.target.app is not None
        starts_service = is_app or bool(settings.service.start)
        with (
            listeners.listen(settings.dependencies, settings.target.url, starts_service=starts_service),
            with_environment(listeners.variables if is_app else {}),
        ):
            yield listeners.variables

    async def finish(self, case: Case, exchange: Exchange) -> None:
        """Wait for the calls of a case that has been answered, and see whether they show a way around tapedeck."""
        await self.responder.finish(case, exchange)
        if self._is_watching:
            self._watch.check(case, exchange.response)

    @property
    def stopped_after(self) -> str:
        """The id of the case that showed that the service may be calling a real dependency. No more may be sent."""
        return self._watch.case_id

    def explain_silence(self, answered: Iterable[Case]) -> Advice | None:
        """What is wrong if the service refused the certificate, or never called a dependency that it should have."""
        if distrusting := self._listeners.distrusting():
            return describe_distrust(distrusting)
        expected = {call.dependency for case in answered for call in case.own_calls}
        silent = self._watch.dependencies or sorted(expected - self._listeners.called - self._unused)
        return describe_uncalled(silent) if silent else None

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
        notes = []
        if hosts := sorted(map(self._sanitizer.scrub_text, self._listeners.other_hosts)):
            remedy = "record it with --dependency, or list it in NO_PROXY"
            notes.append(f"the service was refused {list_some(hosts)}: {remedy}")
        never_called = set(never_recorded(self._suite, self._settings.dependencies)) - self._listeners.called
        if names := sorted(never_called - self._sandboxes.keys()):
            notes.append(str(describe_never_recorded(names)))
        return notes

    def _sanitize(self, call: Exchange) -> Sanitized:
        call, signatures = self._signatures.extract(call)
        return self._signatures.attach(self._sanitizer.sanitize(call), signatures)


def check_dependency_names(suite: Suite, settings: Iterable[DependencySetting]) -> None:
    """Fail if a `[[dependency]]` is not in the suite: it would not be served, and the real one might be called."""
    if unknown := sorted(settings_by_name(settings).keys() - {each.name for each in suite.dependencies}):
        hint = describe_dependencies(suite.dependencies)
        hint += f"; calibrate --dependency {unknown[0]}=URL takes the calls from a sandbox"
        raise ConfigError(f"the suite has no dependency {unknown[0]}, which a [[dependency]] names", hint)


def unused_dependencies(settings: Iterable[DependencySetting]) -> set[str]:
    return {name for name, setting in settings_by_name(settings).items() if setting.unused}


def never_recorded(suite: Suite, settings: Iterable[DependencySetting]) -> list[str]:
    """The dependencies of which the suite has no call, although no setting marks them as unused."""
    recorded = {call.dependency for case in suite.cases for call in case.calls}
    return sorted({each.name for each in suite.dependencies} - recorded - unused_dependencies(settings))
