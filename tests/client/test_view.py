from hypothesis import given
from hypothesis import strategies as st

from sandtower.client.view import Fleet
from sandtower.core import events as ev
from sandtower.core.requests import Request
from sandtower.protocol.commands import Overview
from sandtower.protocol.pushes import Pruned, Pulse, Revived, Status, Vitals
from tests.support.events import any_event, ended, journalled, submitted

STATUS = Status(pid=1, version="1", slots=4, busy=0, queued=0)


def fleet_after(pushes, tasks=(), keep_ended=None):
    fleet = Fleet(Overview(status=STATUS, tasks=list(tasks), requests=[]), keep_ended)
    for push in pushes:
        fleet.apply(push)
    return fleet


def requested(number, asked=True):
    request = Request(id=number, task="t", task_name="t", kind="code", content="", sha256="", at=0)
    return ev.Requested(request=request, asked=asked)


def test_only_asked_and_undecided_requests_wait_oldest_first():
    decided = ev.Decided(request="10", decision="withdrawn", by="kill")
    events = [requested("9"), requested("10"), requested("11", False), requested("12"), decided]
    assert list(fleet_after(journalled([submitted(), *events])).requests) == ["9", "12"]


def test_an_ended_task_has_no_vitals():
    begun, end = journalled([submitted(), ended()])
    pulse = Pulse(vitals={"t": Vitals()})
    assert list(fleet_after([begun, pulse]).vitals) == ["t"]
    assert fleet_after([begun, pulse, end]).vitals == {}


def test_status_pruning_and_events_of_unknown_tasks():
    pushes = [*journalled([submitted()]), Pruned(tasks=("t", "u")), *journalled([ended()], first=2)]
    fleet = fleet_after([*pushes, STATUS.model_copy(update={"slots": 9})])
    assert (fleet.tasks, fleet.status.slots) == ({}, 9)


def test_only_the_newest_ended_tasks_are_kept_and_a_revived_one_returns():
    lives = {name: journalled([submitted(), ended()], name) for name in "abc"}
    fleet = fleet_after([event for life in lives.values() for event in life], keep_ended=1)
    assert list(fleet.tasks) == ["c"]
    fleet.apply(Revived(task=fleet_after(lives["a"]).tasks["a"]))
    fleet.apply(*journalled([ev.StateChanged(state="queued")], "a", first=9))
    assert fleet.tasks["a"].state == "queued"


def test_a_resumed_task_is_not_dropped_as_old():
    resumed = journalled([submitted(), ended("failed"), ev.StateChanged(state="running")], "a")
    fleet = fleet_after([*resumed, *journalled([submitted(), ended()], "b", 4)], keep_ended=1)
    assert list(fleet.tasks) == ["a", "b"]


@given(st.lists(any_event, max_size=12), st.integers(0, 13), st.integers(0, 13))
def test_attaching_at_any_moment_gives_the_same_view(events, attached, overlap):
    pushes = journalled([submitted(), *events])
    overview = fleet_after(pushes[:attached]).tasks.values()
    assert (
        fleet_after(pushes[max(attached - overlap, 0) :], overview).tasks
        == fleet_after(pushes).tasks
    )
