import asyncio
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.egress import frames
from sandtower.egress.frames import Decoder, FrameError, encode, encode_data
from sandtower.egress.link import RelayLink
from tests.egress.relays import OPEN, READY, ScriptedRelay, linked
from tests.support.waiting import eventually

words = st.integers(0, 2**32 - 1)
kinds = st.sampled_from([kind for kind in range(1, 9) if kind != frames.DATA])
whole_frames = st.tuples(kinds, words, words, st.just(b"")) | st.builds(
    lambda number, body: (frames.DATA, number, len(body), body), words, st.binary(min_size=1)
)


async def idle(link, stream):
    await asyncio.Future()


@given(st.lists(whole_frames), st.integers(1, 40))
def test_frames_survive_any_chunking(sent, step):
    data = b"".join(encode(kind, number, value) + body for kind, number, value, body in sent)
    decoder = Decoder()
    chunks = [data[start : start + step] for start in range(0, len(data), step)]
    assert [frame for chunk in chunks for frame in decoder.feed(chunk)] == sent


@given(st.integers(frames.LARGEST_BODY + 1, 2**32 - 1))
def test_an_oversized_frame_is_refused_at_its_header(size):
    with pytest.raises(FrameError):
        Decoder().feed(encode(frames.DATA, 1, size))


small = st.integers(0, 5)


@given(
    st.lists(
        st.builds(encode, kinds, small, small)
        | st.builds(encode, st.just(frames.OPEN), small)
        | st.builds(encode_data, small, st.binary(min_size=1))
        | st.binary(min_size=1)
    )
)
def test_whatever_the_relay_sends_the_link_ends_with_nothing_left(chunks):
    async def check():
        relay = ScriptedRelay([READY, OPEN, *chunks])
        with contextlib.suppress(FrameError):
            await RelayLink(relay, idle).run()
        assert relay.closed
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(check())


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param([OPEN], id="no port first"),
        pytest.param([READY, OPEN, OPEN], id="a number twice"),
        pytest.param([READY, OPEN, encode(frames.CREDIT, 1, 1)], id="unearned credit"),
        pytest.param([READY, OPEN, *[encode_data(1, bytes(2**16))] * 3], id="past the window"),
        pytest.param([READY, OPEN, encode(frames.EOF, 1), encode_data(1, b"x")], id="after EOF"),
    ],
)
async def test_a_broken_rule_ends_the_link(chunks):
    with pytest.raises(FrameError):
        await RelayLink(ScriptedRelay(chunks), idle).run()


async def test_a_relay_that_never_listens_cannot_pile_up_answers():
    flood = b"".join(encode(frames.OPEN, number) for number in range(1, 260_000, 2))
    with pytest.raises(FrameError, match="without reading"):
        await RelayLink(ScriptedRelay([READY, flood], listens=False), idle).run()


async def test_connections_past_the_limit_are_reset():
    numbers = range(1, 4 * frames.MOST_CONNECTIONS + 4, 2)
    relay = ScriptedRelay([READY, *(encode(frames.OPEN, n) for n in numbers)], ends=False)
    async with linked(relay, idle):
        await eventually(lambda: len(relay.heard) == 2)
        assert [frame[:2] for frame in relay.heard] == [(frames.RESET, n) for n in numbers[-2:]]


async def test_each_connection_sends_one_window_and_no_more_without_credit():
    streams = []

    async def pour(link, stream):
        streams.append(stream)
        await stream.write(bytes(3 * frames.DOWNLOAD_WINDOW))

    def sent(number):
        return sum(len(body) for _, to, _, body in relay.heard if to == number)

    relay = ScriptedRelay([READY, OPEN, encode(frames.OPEN, 3)], ends=False)
    async with linked(relay, pour):
        await eventually(lambda: sent(3) >= frames.DOWNLOAD_WINDOW)
        streams[1].take(frames.CREDIT, 1000, b"")
        await eventually(lambda: sent(3) == frames.DOWNLOAD_WINDOW + 1000)
        assert sent(1) == frames.DOWNLOAD_WINDOW
