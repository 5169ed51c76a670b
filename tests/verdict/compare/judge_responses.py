"""Helpers that judge one live response against a golden one."""

from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Noise
from tapedeck.verdict.compare.judge import Judge
from tests import kit


def judge_of(keyed=True, suite=None, target="http://127.0.0.1:9000", **settings):
    return Judge(suite or kit.suite(), CompareRules(**settings), keyed=keyed, target=target)


def noise_of(noise):
    """Build a case's noise from a map of addresses to kinds, such as `{"$.id": "id"}`, or to Noise values."""
    return {at: (Noise(each) if isinstance(each, str) else each,) for at, each in (noise or {}).items()}


def judge_pair(golden, live, noise=None, later=0.0, judge=None, calibrated=True, **settings):
    case = kit.case("GET /things", golden, noise=noise_of(noise), calibrated=calibrated, elapsed=0.01)
    return (judge or judge_of(**settings)).judge(case, kit.sanitized("GET /things", live, started=kit.NOW + later))


def differences(*pair, **options):
    return [(each.path, each.kind) for each in judge_pair(*pair, **options).differences]


def typed(body, media_type):
    return kit.response(body, headers={"Content-Type": media_type})
