"""What the model is told of its inputs, its packages and how code runs."""

import pytest

from sandtower.core.readings import Image
from sandtower.core.spec import Credentials, SandboxSpec, TaskSpec
from sandtower.sandbox.images.recipe import own_recipe
from sandtower.teams.api import Brief
from sandtower.teams.briefing import describe_sandbox
from sandtower.workspace.store import Store
from tests.support.archives import plant


def told(home, folder, names):
    """The lines between the one on the working folder and the one on Python."""
    store, spec = Store(home.store), TaskSpec(prompt="Fix it.")
    plant(folder, dict.fromkeys(names, b"1"))
    inputs = store.files(store.store_inputs([str(folder)], 10**6, 1000).snapshot)
    image = Image(reference="image", digest="sha256:0", python="3.12.1", packages=())
    text = describe_sandbox(Brief("a1", "fix", spec, Credentials(), image, inputs, ()), spec)
    return text.partition("\n- Python")[0].splitlines()[2:]


def test_a_repositorys_own_files_are_the_ones_named(home, tmp_path):
    crowd = [f"{folder}/{n}" for folder in (".git", ".venv", "env") for n in range(60)]
    marks = [".git/HEAD", "env/pyvenv.cfg", "node_modules/left/.git/HEAD"]
    assert told(home, tmp_path / "repo", [*crowd, *marks, "a.pyc", "src/deep/a.py", "z.md"]) == [
        '- Input files: "repo/z.md" (1B), "repo/src/deep/a.py" (1B). '
        "Caches and environments are not listed.",
        '- "repo" is a git repository.',
    ]


def test_a_cache_is_named_when_it_is_all_there_is(home, tmp_path):
    assert told(home, tmp_path / "old", ["a.pyc"]) == ['- Input files: "old/a.pyc" (1B).']


def test_an_environment_at_the_top_of_a_repository_hides_nothing(home, tmp_path):
    lines = told(home, tmp_path / "repo", [".git/HEAD", "pyvenv.cfg", "a.py"])
    assert lines[0] == '- Input files: "repo/a.py" (1B), "repo/pyvenv.cfg" (1B).'
    assert lines[1] == '- "repo" is a git repository.'


def packages_told(image):
    spec = TaskSpec(prompt="Count.")
    text = describe_sandbox(Brief("a1", "count", spec, Credentials(), image, (), ()), spec)
    listed = text.partition("Installed packages: ")[2].partition("\n")[0]
    return [package.split()[0] for package in listed.split(", ")], listed


def test_the_images_own_packages_are_named_without_their_dependencies(image):
    pins = own_recipe().requirements.partition("# What those depend on")[0].splitlines()[1:]
    names, listed = packages_told(image)
    assert {name.lower() for name in names} - {"setuptools", "wheel", "and"} == {
        pin.split("==")[0] for pin in pins
    }
    assert listed.endswith(", and what they depend on.")


def test_a_crowd_of_packages_does_not_hide_the_well_known():
    packages = (*(f"a{number} 1" for number in range(100)), "torch 2")
    image = Image(reference="image", digest="sha256:0", python="3.12.1", packages=packages)
    names, listed = packages_told(image)
    assert names[0] == "torch"
    assert listed.endswith("a78 1, and 21 more.")


@pytest.mark.parametrize("kernel", [False, True])
async def test_the_model_is_told_whether_variables_last(bench, kernel):
    await bench.run("done", sandbox=SandboxSpec(kernel=kernel))
    told = bench.sent()[0][1]
    assert ("share one IPython session" in told) == kernel
    assert ("variables do not" in told) != kernel
    assert "plt.show() saves the chart as a PNG" in told
