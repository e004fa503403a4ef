"""Scenarios that spend their time waiting, so they share a supervisor and run at once."""

import asyncio

import pytest


def side_by_side(*scenarios):
    """Make a test with a case for each scenario, which is a coroutine function of `tower`.

    The first case to run plays all the cases that were selected, and each then reports its own
    outcome. So `pytest FILE -k NAME` runs one scenario alone.
    """
    outcomes = {}

    @pytest.mark.parametrize("scenario", scenarios)
    async def test(tower, request, scenario):
        if scenario not in outcomes:
            selected = [each for each in _selected(request.session) if each in scenarios]
            runs = [play(tower) for play in selected]
            results = await asyncio.gather(*runs, return_exceptions=True)
            outcomes.update(zip(selected, results, strict=True))
        if isinstance(outcomes[scenario], BaseException):
            raise outcomes[scenario]

    return test


def _selected(session):
    cases = [item.callspec for item in session.items if hasattr(item, "callspec")]
    return [case.params.get("scenario") for case in cases]
