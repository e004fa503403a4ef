import asyncio

from hypothesis import given
from hypothesis import strategies as st

from sandtower.ui.state.guard import QUIET, Keyboard, KeyGuard


class Typist:
    def __init__(self):
        self.now = 100.0
        self.keyboard = Keyboard()
        self.guard = KeyGuard(self.keyboard, lambda: self.now)

    def press(self, key="y", after=0.0):
        self.now += after
        self.keyboard.press(key, self.now)


async def test_arms_only_after_quiet_with_something_shown():
    typist = Typist()
    typist.press("a", after=5)
    assert not await typist.guard.admits()
    typist.guard.show("17")
    for key in "bcdefg":
        typist.press(key, after=0.3)
        assert not await typist.guard.admits()
    typist.press(after=0.41)
    assert await typist.guard.admits()


async def test_stays_armed_while_scrolling_but_not_across_a_change():
    typist = Typist()
    typist.guard.show("17")
    typist.press("space", after=0.5)
    typist.press("y", after=0.05)
    assert await typist.guard.admits()
    typist.guard.show("18")
    typist.press("n", after=0.05)
    assert not await typist.guard.admits()


async def test_a_key_that_waited_in_the_queue_counts_from_its_press():
    typist = Typist()
    typist.guard.show("17")
    pressed = typist.now + 0.1
    typist.now += 3
    assert typist.guard.armed
    typist.keyboard.press("y", pressed)
    assert not await typist.guard.admits()


async def test_the_pause_before_a_held_key_repeats_is_not_quiet():
    typist = Typist()
    typist.guard.show("17")
    typist.press(after=1)
    assert await typist.guard.admits()
    typist.guard.show("18")
    typist.press(after=0.66)
    first_repeat = asyncio.create_task(typist.guard.admits())
    await asyncio.sleep(0)
    typist.press(after=0.04)
    assert not await first_repeat
    assert not typist.guard.armed


async def test_two_separate_presses_both_count():
    typist = Typist()
    for request in ("17", "18"):
        typist.guard.show(request)
        typist.press(after=0.6)
        assert await typist.guard.admits()


async def test_a_stray_key_disarms():
    typist = Typist()
    typist.guard.show("17")
    typist.press("h", after=2)
    typist.keyboard.stray()
    typist.press("y", after=0.1)
    assert not await typist.guard.admits()


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from(["key", "17", "18", None]))))
def test_armed_means_a_quiet_spell_since_the_last_change(steps):
    typist = Typist()
    shown, last, quiet = None, typist.now, False
    for delay, step in steps:
        typist.now += delay
        quiet = quiet or typist.now >= last + QUIET
        if step == "key":
            typist.press()
            last = typist.now
        elif step != shown:
            typist.guard.show(step)
            shown, last, quiet = step, typist.now, False
        assert not typist.guard.armed or (quiet and shown is not None)
