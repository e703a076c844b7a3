import pytest

from benchmarks.page import BEGIN, END, PAGE
from benchmarks.parts import PARTS
from benchmarks.probes.holds import CASES
from benchmarks.targets import TARGETS, verdicts


def system(throughput, p99):
    spans = {"result": {"p99": p99}}
    return {"closed": [{"work": "run", "callers": 32, "throughput": throughput, "spans": spans}]}


@pytest.mark.parametrize("faster", ["memory", "redis"])
@pytest.mark.parametrize(
    ("ours", "met"),
    [(system(400, 0.33), [True, True]), (system(399, 0.34), [False, False])],
)
def test_http_is_judged_against_the_faster_fastmcp(faster, ours, met):
    fastmcp = {"memory": system(50, 9), "redis": system(50, 9), faster: system(100, 1)}
    judged = verdicts({"http": {"asyncio": ours}, "fastmcp": fastmcp})
    assert [each.met for each in judged] == met


def test_a_target_that_lacks_a_part_is_not_judged():
    assert list(verdicts({"http": {"asyncio": system(300, 0.5)}})) == []


def test_every_target_is_judged_in_a_whole_run():
    assert {part for target in TARGETS for part in target.parts} <= PARTS.keys()


def test_the_page_has_a_place_for_the_figures():
    text = PAGE.read_text()
    assert text.index(BEGIN) < text.index(END)


def missed(results):
    return [each.target.what for each in verdicts(results) if not each.met]


def test_a_hold_is_judged_with_garbage_collection_and_the_gather_against_bare_sleeps():
    holds = {name: {"raw": 9, "held": 0.099, "own": 0} for name in CASES}
    assert missed({"holds": holds | {"gather": {"held": 0.29}}}) == []
    assert missed({"holds": holds | {"gather": {"held": 0.3}, "retry": {"held": 0.1}}}) == [
        "The longest hold, gather: against a gather of bare sleeps",
        "The longest hold, retry",
    ]


def test_standing_still_misses_only_the_targets_that_ask_for_a_gain_on_the_last_release():
    figures = {"median": 2, "throughput": 3, "seconds": 4, "bytes": 5}
    works = ("steps", "children", "empty", "http", "resume", "parked")
    assert missed({"released": {work: {"then": figures, "now": figures} for work in works}}) == [
        "Ten steps, 32 callers: throughput against 1.1's",
        "Ten steps, one caller: median against 1.1's",
        "Resuming 10,000 steps: time against 1.1's",
    ]
