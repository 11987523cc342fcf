from functools import partial

import pytest

from benchmarks._first_token import probes
from benchmarks._first_token.crowd import visit_at_once
from benchmarks._first_token.split import PARTS, read_spans, split
from tests.support.server import Corral, bash


@pytest.mark.parametrize("arm", [probes.SPLIT, probes.COUPLED])
def test_only_the_coupled_arm_boots_before_it_asks_the_model(tmp_path, arm):
    parts_when_asked = set()

    def script(request):
        if request.results:
            return "Done."
        parts_when_asked.update(part for part, *_ in read_spans(tmp_path / "spans")[request.texts("user")[0]])
        return ["I will look.", bash("true")]

    with Corral(tmp_path, prepare=partial(probes.install, tmp_path / "spans", arm)) as corral:
        corral.model.script = script
        setup = {"agent": corral.agent().id, "environment_id": corral.environment().id}
        (visit,) = visit_at_once(corral, 1, setup, to_result=True)
    probed = set(PARTS) - {"model"}
    assert parts_when_asked == (probed if arm == probes.COUPLED else {"log"})
    assert {part for part, *_ in read_spans(tmp_path / "spans")[visit.session_id]} == probed


def test_each_moment_counts_for_one_part():
    spans = [("log", -1, 1), ("log", 0.5, 2), ("boot", 3, 7), ("proxy", 4, 5), ("model", 9, 12)]
    expected = {"log": 2000, "proxy": 1000, "boot": 3000, "checkpoint": 0, "mounts": 0, "model": 1000, "other": 3000}
    assert split(spans, 0, 10) == expected
