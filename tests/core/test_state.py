import json
from functools import reduce

from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sandtower.core import events as ev
from sandtower.core.readings import Peaks
from sandtower.core.state import Task, begin, fold
from tests.support.events import any_event, ended, journalled, replied, submitted

EVENTS = TypeAdapter(list[ev.Event])


def after(*events):
    first, *rest = journalled([submitted(), *events])
    return reduce(fold, rest, begin(first))


def test_a_task_starts_queued_with_its_inputs_and_follows_checkpoints():
    assert (after().state, after().snapshot, after().ended) == ("queued", "in", False)
    task = after(ev.Checkpointed(turn=2, snapshot="new", worked=3, peaks=Peaks()))
    assert (task.turns, task.snapshot, task.inputs, task.worked) == (2, "new", "in", 3)


def test_a_new_detail_does_not_restart_the_states_clock():
    task = after(ev.StateChanged(state="thinking"), ev.StateChanged(state="thinking", detail="x"))
    assert (task.since, task.detail) == (2, "x")


def test_unknown_usage_is_never_counted_as_zero():
    assert (after(replied(), replied()).tokens, after(replied(), replied()).cost) == (40, 1.0)
    assert after(replied(tokens=None), replied()).tokens is None
    assert after(replied(cost=None), replied()).cost is None


def test_a_resumed_task_has_neither_its_error_nor_its_grant():
    failure = [ev.Granted(grant="task", by="me"), ended("failed", error="no", error_code="turns")]
    assert (after(*failure).ended, after(*failure).error_code) == (True, "turns")
    task = after(*failure, ev.StateChanged(state="queued"))
    assert (task.ended, task.error, task.error_code, task.grant) == (False, None, None, None)


def test_blocked_hosts_are_distinct_and_bounded():
    ports = [*range(1, 200), 198]
    task = after(*(ev.HostBlocked(host="a.test", port=port, reason="no") for port in ports))
    assert len(task.blocked) == 50
    assert [blocked.port for blocked in task.blocked[-3:]] == [197, 199, 198]


def test_the_public_json_has_the_promised_names():
    public = json.loads(json.dumps(after(ended(answer="42")).public(blocks=[])))
    promised = "id batch name prompt state answer error error_code container tokens blocks"
    assert set(promised.split()) <= set(public)
    assert (public["state"], public["answer"]) == ("done", "42")


@given(st.lists(any_event, max_size=12), st.integers(0, 12))
def test_a_stored_task_and_an_overlapping_replay_give_the_live_state(events, seen):
    stored = Task.model_validate_json(after(*events[:seen]).model_dump_json())
    replay = EVENTS.validate_json(EVENTS.dump_json(journalled([submitted(), *events])))
    assert reduce(fold, replay, stored).model_dump() == after(*events).model_dump()
