"""What a reduction keeps of every step in order to choose among them: its features, its links and what it needs."""

from collections.abc import Container

from msgspec import Struct

from tapedeck.curate.reduce.actors import actor_of
from tapedeck.curate.reduce.cases_to_replace_given_ids import GivenIdAccess
from tapedeck.curate.reduce.features import FeatureIndex
from tapedeck.curate.reduce.scenarios import PrerequisiteGraph, ScenarioBuilder
from tapedeck.curate.reduce.tape_reader import ReadStep, TapeReader
from tapedeck.curate.reduce.write_proofs import WriteProofs
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.read_ahead import read_ahead
from tapedeck.verdict.values.requests.links import Linker
from tapedeck.verdict.values.requests.tape_step import TapeLink


class StepIndex(Struct):
    """The features, links and prerequisites of every step, from which a reduction chooses."""

    features: FeatureIndex
    links: list[tuple[TapeLink, ...]]
    graph: PrerequisiteGraph
    given: GivenIdAccess
    writes: list[int]
    """The numbers, from 0, of the writes that were not refused."""


def index_steps(reader: TapeReader, headers: HeaderChoice, seeded: Container[str]) -> Work[StepIndex]:
    indexer = _StepIndexer(reader, headers, seeded)
    for read in read_ahead(reader.read_steps()):
        indexer.add(read)
        yield Progress("describing", len(indexer.links), len(reader.seqs))
    return indexer.finish()


class _StepIndexer:
    def __init__(self, reader: TapeReader, headers: HeaderChoice, seeded: Container[str]) -> None:
        self._reader = reader
        self._linker = Linker()
        self._given = GivenIdAccess()
        self._proofs = WriteProofs()
        self._features = FeatureIndex(headers)
        self._scenarios = ScenarioBuilder(seeded)
        self.links: list[tuple[TapeLink, ...]] = []

    def add(self, read: ReadStep) -> None:
        step = read.step
        tape_seq = self._reader.seqs[step.seq - 1]
        actor = actor_of(step.exchange)
        links = tuple(self._linker.add(step, read.offers))
        self.links.append(links)
        last_write = self._scenarios.add(step, links, actor, is_poll=tape_seq in self._reader.polls.passed)
        self._features.add(step, actor.role, last_write, self._reader.calls.features(tape_seq))
        for proof in self._proofs.add(step, links, read.echoed):
            self._features.add_fact(step.seq - 1, proof.feature)
            self._scenarios.add_context(step.seq - 1, proof.write)
        self._given.add(step, links, read.shown, self._scenarios.writes, actor.sender)

    def finish(self) -> StepIndex:
        del self._linker  # a long tape needs the memory for the graph
        for number, fact in self._given.refusals_of_served_ids():
            self._features.add_fact(number, fact)
        return StepIndex(self._features, self.links, self._scenarios.graph(), self._given, list(self._scenarios.writes))
