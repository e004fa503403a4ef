"""Frames arrive once and in order, wherever the connection is cut."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.sandbox.backends.kubernetes.guest.line import FrameLine, Garbled
from sandtower.sandbox.backends.kubernetes.guest.names import BEAT, OUTPUT

SIDE = st.sampled_from([0, 1])
STEPS = st.lists(
    st.tuples(st.just("say"), SIDE, st.binary(max_size=40))
    | st.tuples(st.just("carry"), SIDE, st.integers(1, 120))
    | st.tuples(st.sampled_from(["beat", "cut"]), SIDE, st.none()),
    max_size=60,
)


@given(STEPS)
def test_each_frame_arrives_once_and_in_order_through_any_cuts(steps):
    ends, said, heard = (FrameLine(), FrameLine()), ([], []), ([], [])

    def carry(side, size):
        data = bytes(ends[side].outbox[:size])
        del ends[side].outbox[:size]
        heard[side].extend(body for kind, _, body in ends[1 - side].hear(data) if kind != BEAT)

    for step, side, value in steps:
        if step == "say":
            ends[side].say(OUTPUT, 1, value)
            said[side].append(value)
        elif step == "carry":
            carry(side, value)
        elif step == "beat":
            ends[side].beat()
        else:
            for end in ends:
                end.reconnect()
    for side in (0, 1):
        carry(side, len(ends[side].outbox))
    assert heard == said


def test_what_is_confirmed_is_not_sent_again():
    ours, theirs = FrameLine(), FrameLine()
    ours.say(OUTPUT, 1, b"confirmed")
    theirs.hear(bytes(ours.outbox))
    ours.say(OUTPUT, 1, b"on its way")
    theirs.beat()
    ours.hear(bytes(theirs.outbox))
    ours.reconnect()
    assert b"on its way" in ours.outbox
    assert b"confirmed" not in ours.outbox


def test_a_runtimes_words_and_a_gap_are_not_taken_for_frames():
    with pytest.raises(Garbled):
        FrameLine().hear(b"OCI runtime exec failed: unable to start container process")
    ours = FrameLine()
    ours.say(OUTPUT, 1, b"lost")
    ours.outbox.clear()
    ours.say(OUTPUT, 1, b"next")
    with pytest.raises(Garbled):
        FrameLine().hear(bytes(ours.outbox))
