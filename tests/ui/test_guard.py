import asyncio

from hypothesis import given
from hypothesis import strategies as st

from sandtower.ui.state.guard import QUIET, Guard, Keyboard


class Desk:
    def __init__(self):
        self.now = 100.0
        self.keyboard = Keyboard()
        self.guard = Guard(self.keyboard, lambda: self.now)

    def press(self, key="y", after=0.0):
        self.now += after
        self.keyboard.press(key, self.now)


async def test_arms_only_after_quiet_with_something_shown():
    desk = Desk()
    desk.press("a", after=5)
    assert not await desk.guard.admits()
    desk.guard.show("17")
    for key in "bcdefg":
        desk.press(key, after=0.3)
        assert not await desk.guard.admits()
    desk.press(after=0.41)
    assert await desk.guard.admits()


async def test_stays_armed_while_scrolling_but_not_across_a_change():
    desk = Desk()
    desk.guard.show("17")
    desk.press("space", after=0.5)
    desk.press("y", after=0.05)
    assert await desk.guard.admits()
    desk.guard.show("18")
    desk.press("n", after=0.05)
    assert not await desk.guard.admits()


async def test_a_key_that_waited_in_the_queue_counts_from_its_press():
    desk = Desk()
    desk.guard.show("17")
    pressed = desk.now + 0.1
    desk.now += 3
    assert desk.guard.armed
    desk.keyboard.press("y", pressed)
    assert not await desk.guard.admits()


async def test_the_pause_before_a_held_key_repeats_is_not_quiet():
    desk = Desk()
    desk.guard.show("17")
    desk.press(after=1)
    assert await desk.guard.admits()
    desk.guard.show("18")
    desk.press(after=0.66)
    first_repeat = asyncio.create_task(desk.guard.admits())
    await asyncio.sleep(0)
    desk.press(after=0.04)
    assert not await first_repeat
    assert not desk.guard.armed


async def test_two_separate_presses_both_count():
    desk = Desk()
    for request in ("17", "18"):
        desk.guard.show(request)
        desk.press(after=0.6)
        assert await desk.guard.admits()


async def test_a_stray_key_disarms():
    desk = Desk()
    desk.guard.show("17")
    desk.press("h", after=2)
    desk.keyboard.stray()
    desk.press("y", after=0.1)
    assert not await desk.guard.admits()


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from(["key", "17", "18", None]))))
def test_armed_means_a_quiet_spell_since_the_last_change(steps):
    desk = Desk()
    shown, last, quiet = None, desk.now, False
    for delay, step in steps:
        desk.now += delay
        quiet = quiet or desk.now >= last + QUIET
        if step == "key":
            desk.press()
            last = desk.now
        elif step != shown:
            desk.guard.show(step)
            shown, last, quiet = step, desk.now, False
        assert not desk.guard.armed or (quiet and shown is not None)
