from types import SimpleNamespace

import pytest

from sandtower.protocol.pushes import Vitals
from sandtower.supervisor.monitor import Monitor


@pytest.mark.parametrize(("tasks", "pulses"), [(1000, 4), (1001, 2)])
async def test_a_large_fleet_gets_every_other_pulse_and_its_clocks_every_round(tasks, pulses):
    told, ticks = [], []
    live = SimpleNamespace(vitals=lambda: ticks.append(1) or Vitals(), tick=lambda: ticks.append(1))
    scheduler = SimpleNamespace(running=dict.fromkeys(map(str, range(tasks)), live), fill=list)
    broadcaster = SimpleNamespace(has_console=True, announce=told.append)
    services = SimpleNamespace(link=SimpleNamespace(backend=None), broadcaster=broadcaster)
    monitor = Monitor(services, scheduler)
    for _ in range(4):
        await monitor.pulse()
    assert [len(pulse.vitals) for pulse in told] == [tasks] * pulses
    assert len(ticks) == 4 * tasks
