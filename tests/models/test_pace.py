"""Whole batches at one pace. The seconds here are simulated."""

import bisect
import random

import pytest

from sandtower.core.spec import ModelSpec
from sandtower.models.faults import Fault
from sandtower.models.pace.health import Health
from sandtower.models.pace.pace import BURST, BURST_TIME, MOST_STARTING
from tests.models.simulation import REFUSED_CONNECTION, Batch
from tests.support.limits import (
    AtOnce,
    During,
    FixedWindow,
    SlidingWindow,
    TokenBucket,
    Verdict,
    too_many,
)

SLOW = {"first_token": (0.5, 3), "writing": (1, 10)}  # 7.25 s for a call
FOR_GOOD = 1e9


class ByChance:
    def __init__(self, share, verdict):
        self._share, self._verdict = share, verdict

    def judge(self, now, tokens, in_flight):
        return self._verdict if random.random() < self._share else Verdict()


def finished(**batch):
    outcome = Batch(**batch).run()
    assert outcome.errors == []
    return outcome


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("limit", "rate"),
    [
        (lambda: FixedWindow(2), 2),
        (lambda: SlidingWindow(2), 2),
        (lambda: SlidingWindow(2, retry_after=None), 2),
        (lambda: SlidingWindow(10), 10),
        (lambda: TokenBucket(2, 10), 2),
        (lambda: FixedWindow(15, 60, retry_after="true"), 0.25),
    ],
)
def test_a_rate_is_learnt_from_refusals(limit, rate, seed):
    outcome = finished(limit=limit(), tasks=max(40, int(15 * rate)), seed=seed)
    assert outcome.rate >= 0.85 * rate
    assert outcome.refused_share <= 0.3


@pytest.mark.parametrize(
    "limit", [TokenBucket(2, 10, tells=True), TokenBucket(1000, 6000, "tokens", tells=True)]
)
def test_headers_spare_nearly_all_refusals(limit):
    outcome = finished(limit=limit)
    assert (outcome.rate >= 1.9, len(outcome.refused) <= 3) == (True, True)


@pytest.mark.parametrize("words", ["Too many requests", "Too many concurrent requests"])
@pytest.mark.parametrize("calls", [1, 10])
def test_a_limit_on_calls_at_once_is_learnt(calls, words):
    outcome = finished(limit=AtOnce(calls, words), tasks=15 * calls, **SLOW)
    assert outcome.rate >= 0.75 * calls / 7.25
    assert outcome.refused_share <= 0.3


def test_no_task_starts_only_to_wait():
    assert finished(limit=SlidingWindow(2), first_token=(0, 0.01)).most_live <= 10


def test_time_in_the_servers_line_is_not_silence_and_the_line_is_shortened():
    outcome = finished(served_at_once=1, tasks=24, calls=5, model={"idle_timeout": 15}, **SLOW)
    assert len(outcome.answered) == 24 * 5  # none was dropped and made again
    assert outcome.rate >= 0.9 / 7.25
    assert min(outcome.limits_learnt) <= 8


@pytest.mark.parametrize("first_token", [(0.5, 3), (0.2, 30)])
def test_an_endpoint_without_a_limit_is_not_slowed(first_token):
    outcome = finished(tasks=128, first_token=first_token, writing=(1, 10))
    assert (outcome.most_in_flight, outcome.limits_learnt) == (64, set())
    assert outcome.started[63] <= 1.1


def most_within(seconds, times):
    times = sorted(times)
    return max(bisect.bisect(times, at + seconds) - n for n, at in enumerate(times))


def test_a_large_fleet_starts_in_steps_and_all_of_it_is_soon_at_work():
    outcome = finished(tasks=600, slots=600, calls=1, first_token=(20, 30))
    assert most_within(0.05, outcome.started) == MOST_STARTING
    assert outcome.most_in_flight == 600
    assert outcome.started[-1] < 5


def test_the_calls_that_an_outage_held_up_do_not_all_go_at_a_stroke():
    outage = During(5, 60, REFUSED_CONNECTION)
    outcome = finished(limit=outage, tasks=300, slots=300, calls=2, writing=(8, 9))
    afterwards = [at for at in outcome.answered if at > 60]
    assert len(afterwards) == 300
    assert most_within(BURST_TIME / 2, afterwards) <= BURST


@pytest.mark.parametrize(
    ("limit", "over"), [(During(0, 20, SlidingWindow(2)), 20), (During(2, 2.1, too_many(30)), 32)]
)
def test_the_pace_recovers_when_the_limit_goes(limit, over):
    outcome = finished(limit=limit, tasks=400)
    assert outcome.refused
    assert outcome.seconds < over + 30


def test_refusals_that_no_pace_avoids_do_not_bring_a_crawl():
    outcome = finished(limit=ByChance(0.3, too_many(1)), tasks=100)
    assert outcome.rate > 1.5


@pytest.mark.parametrize(
    ("model", "check"),
    [
        ({"max_calls": 3}, lambda outcome: outcome.most_in_flight == 3),
        ({"calls_per_minute": 30}, lambda outcome: 0.48 < outcome.rate < 0.51),
    ],
)
def test_ceilings_hold(model, check):
    assert check(finished(model=model))


@pytest.mark.parametrize("fault", [REFUSED_CONNECTION, Verdict(503, "Unavailable")])
def test_an_outage_is_waited_out_with_one_probe_at_a_time(fault):
    outcome = finished(limit=During(2, 182, fault), tasks=200)
    probes = [at for at in outcome.refused if at > 10]
    assert 10 < len(probes) < 30
    assert len([at for at in outcome.started if 4 < at < 182]) <= 2
    assert outcome.seconds < 182 + 20


@pytest.mark.parametrize(("poisoned", "slots"), [(1, 1), (2, 2), (8, 64)])
def test_prompts_that_make_the_server_fail_take_no_other_task_with_them(poisoned, slots):
    outcome = Batch(tasks=12, poisoned=poisoned, slots=slots).run()
    assert sorted(int(task) for task, _ in outcome.errors) == list(range(poisoned))
    assert max(outcome.answered) < 60


def test_a_call_that_fails_while_others_are_answered_is_given_up():
    outcome = Batch(tasks=5, calls=60, poisoned=1, **SLOW).run()
    [(task, error)] = outcome.errors
    assert (task, "while other calls were answered" in str(error)) == ("0", True)


def test_a_flaky_endpoint_fails_no_task():
    assert finished(limit=ByChance(0.4, Verdict(500, "Oops")), tasks=150, **SLOW).refused


def test_patience_ends_the_wait_of_the_queue_too():
    limit = During(2, FOR_GOOD, Verdict(503, "Unavailable"))
    outcome = Batch(limit, tasks=200, model={"patience": 600}).run()
    assert {error.code for _, error in outcome.errors} == {"model_server"}
    assert all("10m, the model_patience" in str(error) for _, error in outcome.errors)
    assert 600 <= outcome.seconds < 700
    assert len(outcome.started) < 150


def test_explicit_retries_bound_a_tasks_failed_calls():
    limit = During(0.2, FOR_GOOD, Verdict(503, "Unavailable"))
    outcome = Batch(limit, tasks=3, model={"retries": 2}).run()
    assert (len(outcome.errors), len(outcome.refused)) == (3, 9)


@pytest.mark.parametrize(
    ("verdict", "code", "after"),
    [
        (Verdict(401, "Incorrect API key"), "model_auth", 0),
        (Verdict(429, "insufficient_quota"), "model_quota", 2),
        (REFUSED_CONNECTION, "model_unreachable", 0),
    ],
)
def test_a_hopeless_endpoint_stops_the_queue_after_a_few_calls(verdict, code, after):
    outcome = Batch(During(after, FOR_GOOD, verdict), tasks=200).run()
    assert {error.code for _, error in outcome.errors} == {code}
    assert len(outcome.refused) <= 8
    assert len([at for at in outcome.started if at > after + 0.1]) <= 5
    assert outcome.seconds < after + 7


def test_a_fault_from_before_a_long_pause_ends_no_task():
    health, model = Health(), ModelSpec(patience=600)
    fault = Fault(kind="down", code="model_server", cause="Down", fix="Wait.")
    health.answered(sent=0)
    health.failed(fault, "t", sent=1, now=2)
    assert health.verdict("t", model, waiting_since=0, now=4000) is None
    for now in range(4000, 4600, 50):
        health.failed(fault, "t", sent=now, now=now)
        assert health.verdict("t", model, waiting_since=0, now=now) is None
    assert health.verdict("t", model, waiting_since=0, now=4601).code == "model_server"
