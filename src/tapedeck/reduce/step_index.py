"""What a reduction keeps of every step in order to choose among them: its features, its links and what it needs."""

import sys
from collections.abc import Container
from contextlib import closing

from msgspec import Struct

from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import HeaderChoice
from tapedeck.reduce.actors import actor_of
from tapedeck.reduce.cases_to_replace_given_ids import GivenIdAccess
from tapedeck.reduce.features import FeatureIndex
from tapedeck.reduce.scenarios import PrerequisiteGraph, ScenarioBuilder
from tapedeck.reduce.tape_reader import ReadStep, TapeReader
from tapedeck.values.links import Linker, TapeLink
from tapedeck.values.tape_step import TapeStep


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
    with closing(reader.read_steps()) as batches:
        for batch in batches:
            indexer.add(batch)
            yield Progress("describing", len(indexer.links), len(reader.seqs))
    return indexer.finish()


class _StepIndexer:
    def __init__(self, reader: TapeReader, headers: HeaderChoice, seeded: Container[str]) -> None:
        self._reader, self._linker, self._given = reader, Linker(), GivenIdAccess()
        self._features, self._scenarios = FeatureIndex(headers), ScenarioBuilder(seeded)
        self.links: list[tuple[TapeLink, ...]] = []

    def add(self, batch: list[ReadStep]) -> None:
        """Index a batch of steps. Each stage takes the whole batch, which is quicker than going step by step."""
        numbered = enumerate(batch, len(self.links) + 1)
        steps = [TapeStep(number, sys.intern(read.route), read.writes, read.exchange) for number, read in numbered]
        seqs = [self._reader.seqs[step.seq - 1] for step in steps]
        actors = [actor_of(step.exchange) for step in steps]
        links = [tuple(self._linker.add(step, read.offers)) for step, read in zip(steps, batch, strict=True)]
        last_writes = [
            self._scenarios.add(step, own, actor, is_poll=seq in self._reader.polls.passed)
            for step, own, actor, seq in zip(steps, links, actors, seqs, strict=True)
        ]
        for step, actor, last_write, seq in zip(steps, actors, last_writes, seqs, strict=True):
            self._features.add(step, actor.role, last_write, self._reader.calls.features(seq))
        for step, own, actor, read in zip(steps, links, actors, batch, strict=True):
            self._given.add(step, own, read.shown, self._scenarios.writes, actor[:2])
        self.links += links

    def finish(self) -> StepIndex:
        del self._linker  # a long tape needs the memory for the graph
        for number, fact in self._given.refusals_of_served_ids():
            self._features.add_fact(number, fact)
        return StepIndex(self._features, self.links, self._scenarios.graph(), self._given, list(self._scenarios.writes))
