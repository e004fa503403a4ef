import asyncio
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core import clock
from sandtower.core.clock import Stopwatch
from tests.support.waiting import promptly


class Time:
    now = 100.0

    def __call__(self):
        return self.now


@given(st.lists(st.tuples(st.floats(0, 1.5), st.integers(0, 3))))
def test_only_time_without_a_hold_counts(spans):
    time = Time()
    watch = Stopwatch(60, elapsed=5, now=time)
    for seconds, holds in spans:
        for _ in range(holds + 1):
            watch.hold()
        watch.release()
        time.now += seconds
        for _ in range(holds):
            watch.release()
    assert watch.elapsed == pytest.approx(5 + sum(seconds for seconds, holds in spans if not holds))


def test_a_sleeping_machine_uses_no_time():
    time = Time()
    watch = Stopwatch(60, now=time)
    time.now += 8 * 3600
    assert watch.elapsed < 1


def test_restart_forgets_and_a_failure_releases_its_hold():
    time = Time()
    watch = Stopwatch(60, elapsed=30, now=time)
    with pytest.raises(KeyError), watch.held():
        raise KeyError
    watch.restart()
    time.now += 1
    assert watch.elapsed == 1


async def test_a_held_one_is_not_looked_at_until_a_charge_uses_it_up():
    readings = []
    watch = Stopwatch(5, now=lambda: readings.append(None) or 100.0)
    with watch.held(), mock.patch.object(clock, "_TICK", 0):
        expiry = asyncio.create_task(watch.expired())
        await asyncio.sleep(0)
        readings.clear()
        for _ in range(5):
            await asyncio.sleep(0)
        assert not readings
        watch.charge(5)
        await promptly(expiry)


async def test_it_expires_only_when_released_and_past_its_present_limit():
    watch = Stopwatch(0.01, elapsed=1, now=Time())
    with watch.held():
        expiry = asyncio.create_task(watch.expired())
        await asyncio.sleep(0)
        assert not expiry.done()
    await expiry
    watch.limit = 1.01
    expiry = asyncio.create_task(watch.expired())
    await asyncio.sleep(0)
    assert not expiry.done()
    watch.limit = 1
    await expiry


async def test_a_held_clock_expires_only_when_it_is_charged():
    clock = Stopwatch(1000)
    with clock.held():
        expiry = asyncio.create_task(clock.expired())
        clock.charge(500)
        assert not (await asyncio.wait([expiry], timeout=0.01))[0]
        clock.charge(500)
        await promptly(expiry)
