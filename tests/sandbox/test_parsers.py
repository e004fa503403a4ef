"""Frames, cgroup files, stack dumps and the output buffer, with no engine."""

import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.masking import Masker
from sandtower.core.units import GIB, MIB
from sandtower.sandbox.api import Counters
from sandtower.sandbox.backends.docker.stats import parse_stats
from sandtower.sandbox.guest import keeper
from sandtower.sandbox.guest.wire import to_json
from sandtower.sandbox.runtime import cgroup
from sandtower.sandbox.runtime.frames import BadFrame, FrameParser
from sandtower.sandbox.runtime.inspection import Dumps, parse_stacks
from sandtower.sandbox.runtime.output import Output

cuts = st.lists(st.integers(0, 400), max_size=12)
figures = st.integers(0, 2**62)


def pieces(data, places):
    places = [0, *sorted(places), len(data) + 400]
    return [data[start:end] for start, end in zip(places, places[1:], strict=False)]  # noqa: RUF007


def rooted(files):
    return {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}


@given(st.lists(st.tuples(st.integers(0, 3), st.binary(max_size=60))), cuts)
def test_frames_are_the_same_however_the_stream_is_cut(frames, places):
    data = b"".join(struct.pack(">BxxxI", kind, len(body)) + body for kind, body in frames)
    parser = FrameParser()
    assert [frame for piece in pieces(data, places) for frame in parser.feed(piece)] == frames


def test_a_huge_frame_is_refused_before_it_is_buffered():
    with pytest.raises(BadFrame):
        FrameParser().feed(struct.pack(">BxxxI", 1, GIB))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e20, 1e20) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_the_guests_json_is_json(value):
    assert json.loads(to_json(value)) == value


@given(st.binary(max_size=400), cuts, st.integers(64, 300))
def test_output_keeps_head_and_tail_and_counts_the_rest(data, places, limit):
    data = data.translate(None, b"\r\b\x1b")
    whole, live = data.decode(errors="replace"), []
    output = Output(limit, Masker({}), live.append)
    for piece in pieces(data, places):
        output.feed(piece)
    text, dropped = output.finish()
    assert "".join(live) == whole
    assert len(text.encode()) <= limit
    assert len(text.encode()) + dropped == len(whole.encode())
    if dropped:
        head, _, rest = text.partition("\n[... ")
        assert whole.startswith(head)
        assert whole.endswith(rest.partition(" bytes cut ...]\n")[2])
    else:
        assert text == whole


@given(st.integers(0, 60), st.integers(1, 60))
def test_a_gap_in_the_output_shows_no_part_of_a_secret(start, size):
    data, live = b"SECRET-KEY " * 12, []
    output = Output(1000, Masker({"k": "SECRET-KEY"}), live.append)
    output.feed(data[:start])
    output.skip(size)
    output.feed(data[start + size :])
    text, _ = output.finish()
    assert "bytes cut" in text
    assert (text + "".join(live)).islower()


@given(st.tuples(*[figures] * 8))
def test_both_cgroup_versions_give_the_same_counters(numbers):
    used, periods, throttled, active, inactive, pids, kills, refused = numbers
    throttling = f"nr_periods {periods}\nnr_throttled {throttled}\n"
    first = {
        "cpuacct/cpuacct.usage": f"{used * 1000}\n",
        "cpu/cpu.stat": throttling + "throttled_time 5\n",
        "memory/memory.usage_in_bytes": f"{active + inactive}\n",
        "memory/memory.stat": f"cache 1\ninactive_file 2\ntotal_inactive_file {inactive}\n",
        "memory/memory.oom_control": f"oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n",
        "pids/pids.current": f"{pids}\n",
        "pids/pids.events": f"max {refused}\n",
    }
    second = {
        "cpu.stat": f"usage_usec {used}\nuser_usec 1\n{throttling}throttled_usec 5\n",
        "memory.current": f"{active + inactive}\n",
        "memory.stat": f"anon 1\ninactive_anon 2\ninactive_file {inactive}\nactive_file 3\n",
        "memory.events": f"low 0\nhigh 0\nmax 9\noom 8\noom_kill {kills}\noom_group_kill 0\n",
        "pids.current": f"{pids}\n",
        "pids.events": f"max {refused}\n",
    }
    for whole in map(rooted, (first, second)):
        files = {path: keeper.wanted(text, cgroup.GAUGES[path]) for path, text in whole.items()}
        assert cgroup.parse_counters(files) == Counters(
            pytest.approx(used / 1e6), periods, throttled, active, pids, kills, refused
        )


def test_the_limits_of_cgroup_v2():
    names = ("memory.max", "memory.swap.max", "cpu.max", "pids.max")
    limited = dict(zip(names, (f"{GIB}\n", "0\n", "150000 100000\n", "128\n"), strict=True))
    unlimited = dict(zip(names, ("max\n", "max\n", "max 100000\n", "max\n"), strict=True))
    assert cgroup.parse_ceilings(rooted(limited)) == cgroup.Ceilings(GIB, 0, 1.5, 128)
    assert cgroup.parse_ceilings(rooted(unlimited)) == cgroup.Ceilings(*[cgroup.UNLIMITED] * 4)
    assert cgroup.parse_ceilings({}) == cgroup.Ceilings(None, None, None, None)


@given(st.dictionaries(st.sampled_from([*cgroup.GAUGES, *cgroup.LIMIT_FILES]), st.text("ma x\n")))
def test_files_with_no_figures_give_none(files):
    assert cgroup.parse_counters(files).cpu_seconds in (None, -1e-9)
    assert cgroup.parse_ceilings(files).pids in (None, cgroup.UNLIMITED)
    assert cgroup.count_sockets(files) is None


def test_the_engines_stats_on_cgroup_v2_and_for_a_stopped_container():
    running = {
        "cpu_stats": {"cpu_usage": {"total_usage": 2_500_000_000}, "throttling_data": {}},
        "memory_stats": {"usage": 30 * MIB, "stats": {"inactive_file": 10 * MIB}},
        "pids_stats": {"current": 4},
    }
    assert parse_stats(running) == Counters(2.5, memory=20 * MIB, pids=4)
    assert parse_stats({"memory_stats": {}, "pids_stats": {}}) == Counters()


def test_a_dump_with_thread_names_and_noise():
    dump = (
        '  File "/stray.py", line 1 in nothing\n'
        "Thread 0x00007f [loader] (most recent call first):\n"
        '  File "/lib/caf\\xe9.py", line 7 in load\n'
        '  File "/cut\n\n'
        "Current thread 0x00007e (most recent call first):\n"
        '  File "/block.py", line 2 in <module>\n'
    )
    found = Dumps(dumps={9: dump}, sources={"/block.py:2": "wait()\r"})
    main, loader = parse_stacks(found, "/block.py", Masker({}))
    assert [(f.source, f.in_block) for f in main.frames] == [("wait()", True)]
    assert (loader.thread, [f.file for f in loader.frames]) == ("loader", ["/lib/café.py"])
