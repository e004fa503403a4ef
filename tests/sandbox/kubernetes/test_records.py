"""What is read from the cluster's records, and what is refused before any is made."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount, SandboxSpec
from sandtower.sandbox.backends.kubernetes import doctor, manifest, policy, status

DEPLOY = Path(__file__).parents[3] / "deploy"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"mounts": (Mount(source="/srv/data", target="/data"),)}, "cannot mount /srv/data"),
        ({"gpus": "all"}, "--gpus 1"),
        ({"gpus": "device=0,1"}, "--gpus 1"),
        ({"gpus": "0"}, "--gpus 1"),
        ({"runtime": "Not A Name"}, "RuntimeClass"),
        ({"pids": 0}, "above 0"),
    ],
)
def test_what_a_pod_cannot_have_is_refused(spec, words):
    with pytest.raises(UsageError, match=words):
        manifest.validate(SandboxSpec(**spec))


@given(
    st.integers(0, 1 << 20), st.sampled_from([("", 1), ("k", 1000), ("Mi", 1 << 20), ("e3", 1000)])
)
def test_a_quantity_is_read_in_any_spelling(number, unit):
    assert status.quantity(f"{number}{unit[0]}") == number * unit[1]


def test_a_fraction_and_a_missing_quantity():
    assert [status.quantity(text) for text in ("500m", "1.5Gi", "")] == [0.5, 3 << 29, -1]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (
            "0/3 nodes are available: 1 node(s) had untolerated taint {a: b}, 2 Insufficient cpu.",
            "room",
        ),
        ("0/1 nodes are available: 1 Too many pods.", "room"),
        ("0/2 nodes are available: 2 node(s) had untolerated taint {a: b}.", "taint"),
        ('0/2 nodes are available: persistentvolumeclaim "x" not found.', "other"),
    ],
)
def test_the_schedulers_words_are_kept_without_its_note_on_preemption(message, kind):
    said = f"{message} no new claims to deallocate, preemption: No victims found."
    pod = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]}}
    assert status.wait_of(pod) == (kind, message)


def test_a_pod_that_its_kubelet_turned_away_was_not_killed():
    turned_away = {
        "phase": "Failed",
        "reason": "OutOfpods",
        "message": "Node didn't have enough\x1b",
    }
    reason = status.disruption({"status": turned_away})
    assert reason.startswith("Node didn't have enough")
    assert "\x1b" not in reason
    assert status.disruption({"status": {"phase": "Failed"}}) is None


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ({}, True),
        ({"matchLabels": {"role": "sandbox"}}, True),
        ({"matchLabels": {"role": "witness"}}, False),
        ({"matchExpressions": [{"key": "role", "operator": "In", "values": ["sandbox"]}]}, True),
        ({"matchExpressions": [{"key": "other", "operator": "NotIn", "values": ["x"]}]}, True),
        ({"matchExpressions": [{"key": "other", "operator": "Exists"}]}, False),
        ({"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_which_policies_select_a_pod(selector, selected):
    assert policy.selects(selector, {"role": "sandbox"}) is selected


def test_the_doctor_asks_for_exactly_what_the_role_gives():
    role = next(yaml.safe_load_all((DEPLOY / "role.yaml").read_text()))
    given = {
        (group, *resource.partition("/")[::2]): set(rule["verbs"])
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert given == {on: set(verbs) for on, verbs in doctor.RIGHTS.items()}
