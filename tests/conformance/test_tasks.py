"""Whole tasks and the checks of a set-up, through the command line."""

import pytest

from tests.support.endpoint import shell

pytestmark = pytest.mark.real


def test_inputs_snapshots_a_resume_a_fork_and_a_check(tower, endpoint, tmp_path):
    (tmp_path / "given.txt").write_text("given\n")
    steps = (shell("cat given.txt > made; echo one >> made"), shell("echo two >> made; cat made"))
    run = (
        "run",
        endpoint.script("Count.", *steps),
        "--base-url",
        endpoint.url,
        "--approve",
        "auto",
    )
    options = ("--input", tmp_path / "given.txt", "--check", "grep -q two made", "--max-turns", "1")
    (task,) = tower.json(*run, *options, status=1)
    assert (task["state"], tower.cli("cat", task["id"], "made").stdout) == (
        "failed",
        "given\none\n",
    )

    (resumed,) = tower.json("resume", task["id"], "--max-turns", "5")
    assert (resumed["state"], resumed["grade"]) == ("done", "passed")
    assert resumed["answer"].split()[-3:] == ["given", "one", "two"]

    (fork,) = tower.json("fork", task["id"], "--turn", "1")
    assert tower.cli("cat", fork["id"], "made").stdout == "given\none\ntwo\n"


def test_the_doctor_finds_no_fault(tower, endpoint):
    findings = {f["check"]: f["status"] for f in tower.json("doctor", "--base-url", endpoint.url)}
    assert [findings[check] for check in ("image", "sandbox", "block", "lifeline")] == ["ok"] * 4


def test_the_probe_finds_every_wall(tower):
    rows = {row["check"]: row for row in tower.json("probe")}
    assert [check for check, row in rows.items() if not row["ok"]] == []
    assert (rows["process limit"]["sandtower"], rows["host files"]["sandtower"]) == ("128", "none")
