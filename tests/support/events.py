"""Events for tests of folding."""

from hypothesis import strategies as st

from sandtower.core import events as ev
from sandtower.core.readings import Peaks
from sandtower.core.spec import TaskSpec
from sandtower.core.state import END_STATES, LIVE_STATES


def submitted():
    return ev.Submitted(batch="b", name="name", spec=TaskSpec(prompt="p"), inputs="in")


def replied(tokens=10, cost=0.5):
    return ev.Replied(agent="a", text="", seconds=1, tokens_in=tokens, tokens_out=tokens, cost=cost)


def ended(state="done", **fields):
    return ev.Ended(state=state, worked=1, peaks=Peaks(), **fields)


def journalled(events, task="t", first=1):
    """As the journal would number them, a second apart."""
    return [
        event.model_copy(update={"task": task, "seq": seq, "at": float(seq)})
        for seq, event in enumerate(events, first)
    ]


any_event = st.one_of(
    st.sampled_from(LIVE_STATES).map(lambda state: ev.StateChanged(state=state)),
    st.sampled_from(END_STATES).map(ended),
    st.builds(replied, st.none() | st.integers(0, 99), st.none() | st.floats(0, 1)),
    st.sampled_from(["task", "batch", None]).map(lambda grant: ev.Granted(grant=grant, by="me")),
    st.integers(1, 3).map(lambda port: ev.HostBlocked(host="a.test", port=port, reason="no")),
    st.just(ev.Noted(text="changed", level="alarm")),
)
