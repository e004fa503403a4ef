"""Headless runs, from submission to results."""

import csv
import json
import re
import signal

from sandtower.demo.tasks import SALES
from tests.cli.driver import left_behind
from tests.support.endpoint import python, shell, status

_TOTALS = """\
import csv, collections
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[{key}] += int(row["revenue"])
print(totals.most_common(1))
open("out.txt", "w").write({name!r})"""


def test_two_prompts_give_two_answers_from_two_containers(shared, client, tmp_path):
    prompts = [
        shared.endpoint.script(f"Best {name}?", python(_TOTALS.format(key=key, name=name)))
        for name, key in (("region", "row['region']"), ("month", "row['date'][5:7]"))
    ]
    flags = "--input", SALES, "--approve", "auto", "--headless", "--base-url", shared.endpoint.url
    region, month = tasks = shared.json("run", *prompts, *flags)

    assert [task["prompt"] for task in tasks] == prompts
    assert "('west', 120100)" in region["answer"]
    assert "('08', 155800)" in month["answer"]
    assert region["container"] != month["container"]
    for task in tasks:
        assert (task["state"], task["error"], task["error_code"]) == ("done", None, None)
        assert task["tokens"] > 0
        [block] = task["blocks"]
        assert (block["language"], block["outcome"], block["exit_code"]) == ("python", "ok", 0)
        assert not left_behind(client, task["id"])

    batch = "--batch", region["batch"]
    assert shared.json("show", region["id"][:6]) == region
    assert shared.json("wait", *batch) == tasks
    assert region["id"] not in [task["id"] for task in shared.json("ps")]
    assert [task["id"] for task in shared.json("ps", "--search", "Best month")] == [month["id"]]

    assert {file["path"] for file in shared.json("files", month["id"])} == {"out.txt", "sales.csv"}
    shared.cli("files", *batch, "--to", tmp_path / "all")
    assert (tmp_path / "all" / month["name"] / "out.txt").read_text() == "month"
    (tmp_path / "out.txt").write_text("mine")
    assert "out (2).txt" in shared.cli("files", region["id"], "--to", tmp_path).stderr
    assert (tmp_path / "out.txt").read_text() == "mine"
    shared.cli("files", region["id"], "--to", tmp_path, "--overwrite")
    assert (tmp_path / "out.txt").read_text() == "region"

    shared.cli("export", *batch, "-o", tmp_path / "answers.csv")
    rows = csv.DictReader((tmp_path / "answers.csv").read_text("utf-8-sig").splitlines(True))
    assert [row["answer"] for row in rows] == [region["answer"], month["answer"]]
    assert shared.cli("export", region["id"]).stdout.lower().startswith("<!doctype html")
    assert "Cannot write" in shared.refused("export", *batch, "-o", tmp_path / "no" / "a.md")


def test_progress_shows_backoff_and_the_command_that_approves(shared):
    busy = [status(429, retry_after=0), status(503, retry_after=0), shell("echo $((6 * 7))")]
    with shared.background(*shared.scripted(busy), "--name", "busy") as run:
        run.prints("sandtower deny")
        assert re.search(
            r"429.*attempt 1; next try in .*\n.*503.*attempt 2;", run.stderr, re.DOTALL
        )
        assert "  | echo $((6 * 7))" in run.stderr
        shared.cli(*re.search(r"sandtower (approve \d+ --sha256 \w+)", run.stderr)[1].split())
        run.ends()
        assert re.match(r"TASK +STATE +TIME +TOKENS +COST +ANSWER\nbusy +done .*42", run.stdout)


def test_ctrl_c_leaves_the_task_running(shared):
    with shared.background(*shared.scripted(shell("true")), "--name", "left") as run:
        run.prints("sandtower deny")
        run.process.send_signal(signal.SIGINT)
        run.ends(130)
        kill = re.search(r"The tasks go on.*`sandtower (kill \w+)`", run.stderr)[1].split()
    with shared.background("wait", "left", "--json") as wait:
        wait.prints("sandtower approve")
        assert [task["state"] for task in shared.json(*kill)] == ["killed"]
        wait.ends(1)
        assert json.loads(wait.stdout)[0]["state"] == "killed"


def test_control_characters_never_reach_the_terminal(shared):
    code = "printf 'a\\033[2Jb' | tee \"$(printf 'f\\033c')\" # \u202e"
    run = shared.cli(*shared.scripted(shell(code)), "--approve", "auto", "--name", "noisy")
    shown = [run, *(shared.cli(name, "noisy") for name in ("show", "logs", "files", "audit"))]
    for done in shown:
        assert "<U+" in done.stdout
        assert not {"\x1b", "\u202e"} & set(done.stdout + done.stderr)


def test_a_thousand_rows_are_accepted_and_followed(own, tmp_path):
    (tmp_path / "rows.csv").write_text("prompt\n" + "".join(f"row {n}\n" for n in range(1000)))
    own.endpoint.script("row", own.endpoint.hang)
    flags = "--parallel", 1, "--base-url", own.endpoint.url, "--json"
    with own.background("run", "-f", tmp_path / "rows.csv", *flags) as run:
        run.prints("is ready")
        own.cli("kill", "--batch", re.search(r"in batch (\w+)", run.stderr)[1])
        run.ends(1)
        assert "[1000/1000]" in run.stderr
        tasks = json.loads(run.stdout)
    assert [task["prompt"] for task in tasks] == [f"row {n}" for n in range(1000)]
    assert {task["state"] for task in tasks} == {"killed"}
