"""A task's history of samples."""

from sandtower.core.readings import Peaks, Sample
from sandtower.supervisor.task.recent import RecentHistory


def sample(number):
    return Sample(at=number, cpu=number / 2, memory=number << 20, pids=3, rivals=1, starved=4)


def test_a_stored_history_goes_on_with_every_figure():
    recent = RecentHistory(Peaks())
    recent.history = [sample(1), sample(2)]
    recent.add_sample(sample(3))
    assert recent.history == [sample(1), sample(2), sample(3)]


def test_a_long_history_is_thinned_evenly():
    recent = RecentHistory(Peaks())
    for number in range(1000):
        recent.add_sample(sample(number))
    assert recent.history == [sample(number) for number in range(0, 1000, 4)]
