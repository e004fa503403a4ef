"""A test cannot use a program that it has not asked for."""

import shutil

import pytest


def test_an_unmarked_test_finds_docker_and_no_other_program():
    assert shutil.which("docker")
    assert [name for name in ("bash", "make", "dockerd", "runsc") if shutil.which(name)] == []


@pytest.mark.needs("make")
def test_a_marked_test_finds_what_it_names():
    assert (bool(shutil.which("make")), shutil.which("bash")) == (True, None)
