from pathlib import Path

import pytest
from msgspec.structs import replace

from tapedeck.curate.review.describe_cases import change_cases, with_labels, with_retired
from tapedeck.errors import UsageError
from tapedeck.model.suite import Link, Noise
from tapedeck.replay.run import RunInterrupted
from tapedeck.replay.selection import CaseSelection, cases_of
from tapedeck.replay.single_pass import PassInterrupted, PassResult
from tests.kit import case, probe, suite, write_suite
from tests.replay.replay_on_server import lines, replayed, verdicts

CASES = (
    case("GET /a", {"id": 1}, 1),
    case("GET /idle", {"id": 1}, 2, tags=("core",)),
    case("POST /b", {"id": 1}, 3),
    case("GET /c/1", {"id": 1}, 4, links=(Link("path[1]", "1", "case-1", "$.id"),), tags=("core", "slow")),
    case("POST /later", {"id": 1}, 5),
)


@pytest.mark.parametrize(
    "selection",
    [
        CaseSelection(cases=["case-4"]),
        CaseSelection(cases=["4"]),
        CaseSelection(routes=["get /c/*"]),
        CaseSelection(tags=["slow"]),
    ],
)
def test_a_selection_sends_its_writes_and_producers_unjudged(selection):
    run, sent = replayed(lambda r: {"id": 1 if r.method == "GET" else 2}, *CASES, selection=selection)
    assert lines(sent) == ["GET /a", "POST /b", "GET /c/1"]
    assert [result.case.seq for result in run.results] == [4] and run.exit_code == 0


def test_filters_of_different_kinds_must_all_hold():
    assert CaseSelection(routes=["/idle", "/a"], tags=["core"]).judged(suite(*CASES)) == [CASES[1]]


def test_a_pause_before_a_selected_case_is_kept():
    cases = case("GET /wait", pause=0.01, calibrated=True), case("GET /a", seq=2)
    assert len(replayed(lambda _: "", *cases, selection=CaseSelection(cases=["2"]))[1]) == 2


def test_an_id_that_changes_midway_fails_in_a_selection_as_in_the_whole():
    noise = {"$.id": (Noise("id", shape="digits"),)}
    cases = case("GET /a", {"id": 1}, noise=noise), case("GET /b", {"id": 1}, 2, noise=noise)
    run, _ = replayed(lambda r: {"id": 5 if r.target == "/a" else 6}, *cases, selection=CaseSelection(cases=["2"]))
    assert verdicts(run) == ["fail"]


def test_an_unknown_case_gets_a_suggestion():
    with pytest.raises(UsageError) as caught:
        CaseSelection(cases=["cas-4"]).judged(suite(*CASES))
    assert caught.value.hint == "did you mean case-4?"


def test_shards_divide_the_cases_evenly_by_recorded_time():
    whole = suite(*(case(seq=n, elapsed=time) for n, time in enumerate([1, 1, 6, 1, 3, 2, 1, 3], 1)))
    shares = [cases_of(CaseSelection(shard=f"{n}/3").results_in_shard(whole)[0]) for n in (1, 2, 3)]
    assert sorted(each.seq for share in shares for each in share) == list(range(1, 9))
    assert [sum(each.elapsed for each in share) for share in shares] == [6, 6, 6]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b", "1/6"])
def test_a_bad_shard_is_refused(shard):
    with pytest.raises(UsageError, match="--shard"):
        CaseSelection(shard=shard).results_in_shard(suite(*CASES))


@pytest.mark.parametrize(
    ("selection", "hint"),
    [
        (CaseSelection(routes=["/held"]), "closed holdout; --split all"),
        (CaseSelection(routes=["/a"], split="holdout"), "reduce --holdout"),
        (CaseSelection(tags=["cor"]), "tags are core, slow"),
    ],
)
def test_an_empty_selection_names_its_cause(selection, hint):
    with pytest.raises(UsageError) as caught:
        selection.judged(suite(*CASES, case("GET /held", seq=6, split="holdout")))
    assert hint in caught.value.hint


def test_a_case_is_selected_tagged_and_retired_with_its_probes():
    def ids(selection, of):
        return [golden.id for golden in selection.results(of)]

    probed = suite(*CASES[:2], replace(CASES[2], effects=(probe("row"),)))
    for selection in (CaseSelection(cases=["3"]), CaseSelection(routes=["POST /b"])):
        assert ids(selection, probed) == ["case-3", "case-3+row"]
        assert ids(selection._replace(probes=False), probed) == ["case-3"]
    for selection in (CaseSelection(cases=["case-3+row"]), CaseSelection(routes=["PROBE /row"])):
        assert ids(selection, probed) == ["case-3+row"]
    tagged = change_cases(probed, ["3"], lambda each: with_labels(each, ["money"]))
    assert ids(CaseSelection(tags=["money"]), tagged) == ["case-3", "case-3+row"]
    assert CaseSelection().judged(with_retired(probed, ["3"], "gone")) == [*CASES[:2]]
    assert ids(CaseSelection(), with_retired(probed, ["case-3+row"], "gone")) == ["case-1", "case-2", "case-3"]


def test_an_interrupt_prints_no_answer():
    run, _ = replayed(lambda _: {"id": 1}, *CASES[:1])
    assert str(RunInterrupted(run)) == str(PassInterrupted(PassResult(list(run.answers.values()), ""))) == ""


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (CaseSelection(routes=["/a", "/typo"]), '--route "/typo"'),
        (CaseSelection(routes=["/a", "/held"]), '--route "/held"'),
        (CaseSelection(tags=["core", "typo"]), '--tag "typo"'),
        (CaseSelection(cases=["1", "typo"]), 'no case "typo"'),
        (CaseSelection(split="typo"), '"typo" is no split'),
    ],
)
def test_one_selector_that_matches_nothing_is_an_error_beside_others_that_match(selection, message):
    with pytest.raises(UsageError, match=message):
        selection.judged(suite(*CASES, case("GET /held", seq=6, split="holdout")))


def test_audit_refuses_a_route_that_matches_nothing(cli):
    write_suite(suite(*CASES), Path("suite"))
    outcome = cli("audit", "suite", "--route", "/a", "--route", "/typo")
    assert (outcome.code, '--route "/typo"' in outcome.stderr) == (2, True)
