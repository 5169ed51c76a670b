"""The observer of calls. It serves a suite's dependencies during one pass."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

from msgspec.structs import replace

from tapedeck.content.rpc_operations import exchange_writes
from tapedeck.effects.calls.bypass import BypassWatch
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.effects.calls.listeners import Listeners
from tapedeck.effects.calls.mail_forwarding import forwarder_for
from tapedeck.effects.calls.responder import CallResponder
from tapedeck.effects.calls.silence import describe_distrust, describe_never_recorded, describe_uncalled
from tapedeck.effects.calls.urls import settings_by_name
from tapedeck.effects.observer import Advice, Observer, PassOptions, RawEffect, Remarks
from tapedeck.model.channels import CALL
from tapedeck.model.exchange import Exchange, Response
from tapedeck.model.phrases import list_some
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Effect, Suite
from tapedeck.verdict.values.effects.matching import SentRequest


class CallObserver(Observer):
    def __init__(self, suite: Suite, cases: Sequence[Case], settings: ReplaySettings, options: PassOptions) -> None:
        super().__init__(suite, cases, settings, options)
        self._suite = suite
        self._settings = settings
        self._has_dependencies = bool(suite.dependencies)
        self._sandboxes = {each.name: forwarder_for(each, settings.target.timeout) for each in options.sandboxes}
        for sandbox in self._sandboxes.values():
            self.secrets += sandbox.secrets
        self._unused = _unused_dependencies(settings.dependencies)
        self._bypass = BypassWatch(suite, settings.comparison, self._unused, options)
        with_calls = cases if self._has_dependencies else ()
        self._responder = CallResponder(suite, with_calls, options, self._sandboxes, self._bypass)
        self._listeners = Listeners(
            suite.dependencies,
            self._answer,
            self._sandboxes,
            self._responder.choose_dependency,
            passes_others=False,
        )
        self._sent: SimpleQueue[SentRequest] = SimpleQueue()

    def needs_turn(self, case: Case) -> bool:
        """Any case may make a call, and only sending one at a time shows which did."""
        return self._has_dependencies

    @contextmanager
    def watch(self, *, can_pass_variables: bool) -> Iterator[Mapping[str, str]]:
        """A derived request may make the service call a host that no recording has shown, so it gets a proxy too."""
        with self._listeners.listen(
            self._settings.dependencies,
            self._settings.target.url,
            starts_service=can_pass_variables,
            always_proxies=bool(self._suite.variations),
        ):
            yield self._listeners.variables

    def begin(self, case: Case) -> None:
        if self._has_dependencies:
            self._responder.begin(case)

    async def wait(self, case: Case, exchange: Exchange) -> None:
        if self._has_dependencies:
            await self._responder.finish(case, exchange)
            self._bypass.check(case, exchange.response)

    def take_sent(self) -> list[SentRequest]:
        return [self._sent.get() for _ in range(self._sent.qsize())]

    async def wait_for_prompted(self, case: Case, effect: Effect) -> None:
        if self._has_dependencies:
            await self._responder.wait_for_calls(case, prompted_by=effect.name)

    async def drain(self) -> None:
        if self._has_dependencies:
            await self._responder.drain()

    @property
    def stopped_after(self) -> str:
        return self._bypass.case_id

    def as_stored(self, answer: Exchange) -> Exchange:
        if not self._has_dependencies:
            return answer
        return replace(answer, response=self._listeners.with_stored_urls(answer.response))

    def effects(self) -> Mapping[str, Sequence[RawEffect]]:
        by_case = {}
        for case_id, calls in self._responder.calls_by_case().items():
            by_case[case_id] = [RawEffect(CALL, call.dependency, call, writes=exchange_writes(call)) for call in calls]
        return by_case

    def remarks(self, answered: Iterable[Case]) -> Remarks:
        return Remarks(self._notes(), self._explain_silence(answered), self._sandbox_trouble())

    def _answer(self, call: IncomingCall) -> Response:
        self._sent.put(SentRequest(CALL, call.dependency.name, call.request))
        return self._responder.answer(call)

    def _notes(self) -> list[str]:
        notes = []
        if hosts := sorted(self._listeners.other_hosts):
            remedy = "record it with --dependency, or list it in NO_PROXY"
            notes.append(f"the service was refused {list_some(hosts)}: {remedy}")
        never_called = set(never_recorded(self._suite, self._settings.dependencies)) - self._listeners.called
        if names := sorted(never_called - self._sandboxes.keys()):
            notes.append(str(describe_never_recorded(names, self._suite.dependencies)))
        return notes

    def _explain_silence(self, answered: Iterable[Case]) -> Advice | None:
        """What is wrong if the service refused the certificate, or never called a dependency that it should have."""
        if distrusting := self._listeners.distrusting():
            return describe_distrust(distrusting, self._suite.dependencies)
        if self._bypass.dependencies:
            lacking = "call" if self._listeners.called.isdisjoint(self._bypass.dependencies) else "write"
            return describe_uncalled(self._bypass.dependencies, self._suite.dependencies, lacking)
        if not self._has_dependencies:
            return None
        expected = set()
        for case in answered:
            expected |= {call.name for call in case.own_calls}
        silent = sorted(expected - self._listeners.called - self._unused)
        return describe_uncalled(silent, self._suite.dependencies) if silent else None

    def _sandbox_trouble(self) -> str:
        for name, sandbox in self._sandboxes.items():
            if sandbox.failure:
                return f"the dependency {name} gave no answer to a call: {sandbox.failure}"
        return ""


def never_recorded(suite: Suite, settings: Iterable[DependencySetting]) -> list[str]:
    """The dependencies of which the suite has no call, although no setting marks them as unused."""
    names = {each.name for each in suite.dependencies} - _unused_dependencies(settings)
    for case in suite.cases:
        if not names:
            break
        names -= {call.name for call in case.calls}
    return sorted(names)


def _unused_dependencies(settings: Iterable[DependencySetting]) -> set[str]:
    return {name for name, setting in settings_by_name(settings).items() if setting.unused}
