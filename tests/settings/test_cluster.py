"""The choice of a back end, and the `[kubernetes]` table."""

import pytest

from sandtower.core.cluster import Toleration
from sandtower.settings.backend import choose_backend
from sandtower.settings.config import load_config
from sandtower.settings.explain import explain

WHOLE = """\
backend = "kubernetes"

[kubernetes]
namespace = "team-a"
node_selector = { "example.com/spot" = true, tier = 3 }
pull_secrets = "one, two"
claims = { datasets = "/data/" }
reserve_cpu = 1

[[kubernetes.tolerations]]
key = "example.com/gpu"
operator = "exists"
effect = "NoExecute"
tolerationSeconds = 60
"""


def test_the_table_reaches_its_back_end_as_json(desk):
    desk.configure(WHOLE)
    cluster = load_config(desk.home).kubernetes
    assert cluster.node_selector == {"example.com/spot": "true", "tier": "3"}
    assert (cluster.pull_secrets, cluster.reserve_cpu) == (("one", "two"), 1)
    assert cluster.tolerations == (
        Toleration(key="example.com/gpu", operator="Exists", effect="NoExecute", seconds=60),
    )
    choice = choose_backend(desk.home, {})
    assert (choice.name, choice.folders) == ("kubernetes", ("/data",))
    assert choice.settings == cluster.model_dump(mode="json")


def test_the_variable_outranks_the_file_and_config_says_so(desk):
    assert choose_backend(desk.home, {}).name == "docker"
    desk.configure(WHOLE)
    environ = {"SANDTOWER_BACKEND": "docker"}
    choice = choose_backend(desk.home, environ)
    assert (choice.name, choice.settings) == ("docker", {})
    rows = {row.key: (row.value, row.source) for row in explain(desk.home, environ)}
    assert rows["backend"] == ("docker", "SANDTOWER_BACKEND")
    assert rows["kubernetes.claims"] == ("datasets=/data", f"{desk.home.config}, line 7")
    assert rows["kubernetes.tolerations"][0] == "example.com/gpu:NoExecute for 60s"
    assert rows["kubernetes.context"] == ("none", "default")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('namspace = "a"', "Did you mean namespace?"),
        ('namespace = "Team A"', "not a namespace's name"),
        ('backend = "kubernetes"', "belongs at the top"),
        ('image = "a b"', "not an image's name"),
        ('pull_secrets = ["My_Secret"]', "not a secret's name"),
        ('gpu_resource = "gpu"', "like nvidia.com/gpu"),
        ("reserve_cpu = 0", "above 0 and at most 1"),
        ("reserve_memory = 25", "above 0 and at most 1"),
        ('node_selector = { kubernetes.io = "a" }', "in quotes"),
        ('node_selector = { pool = "a b" }', "not a label's or a taint's value"),
        ('node_selector = "pool=a"', "expected keys with values"),
        ('claims = ["datasets"]', "give each claim its folder"),
        ('claims = { a = "data" }', "like /data"),
        ('claims = { a = "/workspace/data" }', "would hide a folder"),
        ('claims = { a = "/data", b = "/data/b" }', "overlaps /data"),
        ('tolerations = { key = "a" }', "[[kubernetes.tolerations]]"),
        ('tolerations = [{ value = "a" }]', "give a key"),
        ('tolerations = [{ key = "a", effect = "Never" }]', "not one of NoSchedule"),
        ('tolerations = [{ key = "a", operator = "Exists", value = "b" }]', "takes no value"),
        ('tolerations = [{ key = "a", seconds = 5 }]', "only with effect"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(desk, line, words):
    desk.configure(f"[kubernetes]\n{line}\n")
    refusal = desk.refusal(choose_backend, desk.home, {})
    assert "line 2" in refusal
    assert words in refusal


def test_a_back_end_that_is_not_installed_is_refused(desk):
    desk.configure('backend = "kubernets"')
    assert "Did you mean kubernetes?" in desk.refusal(choose_backend, desk.home, {})


@pytest.mark.parametrize("entry", ["backend: docker", "kubernetes: {namespace: a}"])
def test_a_task_file_has_no_say(desk, entry):
    for text in (f"defaults: {{{entry}}}\ntasks: [p]", f"- {{prompt: p, {entry}}}"):
        assert "unknown key" in desk.refusal(desk.read, "tasks.yaml", text)
