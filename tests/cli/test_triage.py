"""Grades, causes and batches by command, on real containers."""

import csv
import io
import json
import re
import shlex

import pytest

from tests.support.endpoint import python, shell, status
from tests.support.network import Site, fetch


def by_model(**answers):
    return lambda exchange: exchange.reply(answers[exchange.body["model"]])


def test_wrong_answers_are_found_retried_and_reported(own, tmp_path):
    rows = ["prompt;expected;notes"]
    for number in range(5):
        small = "1,201,000" if number in (1, 3) else "120,100"
        prompt = own.endpoint.script(
            f"Total sales of region r{number}", by_model(a=small, b="120100")
        )
        rows.append(f"{prompt};120100;row {number}")
    (tmp_path / "q.csv").write_text("\ufeff" + "\r\n".join(rows))
    run = own.cli(
        "run", "-f", tmp_path / "q.csv", "--base-url", own.endpoint.url, "--model", "a", status=1
    )
    assert "5 tasks: 5 done. Grades: 3 passed, 2 failed." in run.stdout
    assert "2 got it wrong. See `sandtower batches" in run.stderr
    wrong = own.json("ps", "--grade", "failed")
    assert [(task["name"], task["state"]) for task in wrong] == [
        ("total-r1", "done"),
        ("total-r3", "done"),
    ]
    batch = wrong[0]["batch"]
    assert 'lacks "120100"' in own.cli("why", "total-r1").stdout

    advice = own.cli("batches", batch).stdout.splitlines()[-1].partition(": sandtower ")[2]
    own.cli(*advice.replace("NAME", "b").split())
    (summary,) = own.json("batches")
    assert summary == own.json("batches", batch)
    assert (summary["grades"], summary["retries"], summary["groups"]) == ({"passed": 5}, 2, [])
    assert [(m["model"], m["pass_rate"]) for m in summary["models"]] == [("a", 0.6), ("b", 1)]
    report = csv.DictReader(
        io.StringIO(own.cli("export", "--batch", batch, "--format", "csv").stdout)
    )
    assert [(row["model"], row["grade"], row["notes"], row["expected"]) for row in report] == [
        (model, "passed", f"row {number}", "120100") for number, model in enumerate("ababa")
    ]
    assert [t["model"] for t in own.json("export", "--batch", batch, "--first-tries")] == ["a"] * 5

    pruned = own.json("prune", "--batch", batch, "--grade", "failed", "--yes")
    assert {task["id"] for task in pruned["tasks"]} == {task["id"] for task in wrong}
    assert len(own.json("ps", "--all")) == len(own.json("export", "--batch", batch)) == 5
    assert [summary["tasks"] for summary in own.json("batches")] == [5]
    assert "Some are named total-r" in own.refused("show", "total")
    assert len(own.json("prune", "--batch", batch, "--yes")["tasks"]) == 5


@pytest.mark.heavy
def test_each_fault_keeps_its_cause_and_one_command_sets_them_going(own, tmp_path):
    hog, broken = python("print(len(b'x' * (150 << 20)))"), python("1 / 0")
    with Site() as site:
        site.pages["/"] = ("text/plain", b"a page")
        faults = {
            "memory": ([hog, "Sorry, I could not.", hog, "Mended."], {"memory": "128m"}),
            "timeout": (
                [shell("sleep 60"), "Too slow.", shell("true"), "Mended."],
                {"block_timeout": "1s"},
            ),
            "network": (
                [fetch(site.url), "No.", fetch(site.url), "Mended."],
                {"allow_host": "a.test"},
            ),
            "loop": ([*[broken] * 8, "Mended."], {"max_turns": 8}),
            "model": ([[status(429), "Mended."]], {"model_retries": 0, "model": "limited"}),
            "question": (["Which year do you mean?", "Mended."], {}),
            "apology": (["I'm sorry, I cannot open it.", "Mended."], {}),
            "well": (["Mended."], {}),
        }
        tasks = [
            {"name": name, "prompt": own.endpoint.script(f"do {name}", *steps), **settings}
            for name, (steps, settings) in faults.items()
        ]
        (tmp_path / "t.json").write_text(json.dumps(tasks))
        flags = ("--base-url", own.endpoint.url, "--approve", "auto", "--trust")
        ended = own.json("run", "-f", tmp_path / "t.json", *flags, status=1)
        batch = ended[0]["batch"]
        causes = {name: [name] for name in faults} | {"loop": ["loop", "budget"], "well": []}
        assert {task["name"]: task["causes"] for task in ended} == causes
        assert [task["name"] for task in own.json("ps", "--cause", "budget")] == ["loop"]
        assert [task["name"] for task in own.json("ps", "--cause", "none")] == ["well"]
        assert "ran out of memory at 128M" in own.cli("why", "memory").stdout
        assert "Nothing is wrong" in own.cli("why", "well").stdout
        fourth_call = [c for c in own.endpoint.calls if "do loop" in str(c["messages"][1])][3]
        assert "You are repeating yourself" in fourth_call["messages"][-1]["content"]
        assert f"1 was refused {site.host}" in own.cli("batches", batch).stdout

        assert "Add --yes" in own.cli("remedy", "--batch", batch, status=2).stderr
        assert not own.json("ps")
        own.cli("say", "question", "2024")
        own.cli("dismiss", "apology")
        assert len(own.json("remedy", "--batch", batch, "--yes")) == 5
        mended = own.json("wait", "--batch", batch)
    assert [task["name"] for task in mended if task["answer"] != "Mended."] == ["apology"]
    assert [task["blocks"][-1]["outcome"] for task in mended[:3]] == ["ok"] * 3
    assert own.json("batches", batch)["groups"] == []


def test_tasks_with_no_network_are_grouped_by_the_host_that_they_wanted(shared):
    blocks = [fetch(f"https://{name}.example.com/a.csv") for name in ("files", "other")]
    blocks.append(python("bytearray(1 << 50)"))
    flags = ("--approve", "auto", "--attempts", "3", "--parallel", "1")
    tasks = shared.json(*shared.scripted(blocks, "No luck."), *flags)
    assert [task["causes"] for task in tasks] == [["network"], ["network"], ["memory"]]
    assert "It was refused files.example.com. See" in shared.cli("wait", tasks[0]["id"]).stderr
    shown = shared.cli("batches", tasks[0]["batch"]).stdout
    command = re.search("To allow files.example.com: sandtower (.*)", shown)[1]
    (group,) = shared.json(*shlex.split(command), "--dry-run")
    assert "allow other.example.com" in shared.refused(*shlex.split(command)[:-1], "memry")
    assert (group["headline"], group["loosens"]) == ("1 was refused files.example.com", True)


def test_ended_tasks_are_checked_and_graded_afterwards(shared, tmp_path):
    attempts = [shell("echo 4 > out"), shell("echo 5 > out")]
    flags = ("--approve", "auto", "--attempts", "2", "--parallel", "1")
    right, wrong = shared.json(*shared.scripted(attempts, "Done."), *flags)
    batch = ("--batch", right["batch"])
    assert (right["grade"], wrong["attempt"]) == (None, 2)
    assert "nothing to be graded by" in shared.refused("check", right["id"], status=1)

    (tmp_path / "wanted").write_text("4\n")
    check = ("--check", "cmp out wanted", "--check-input", tmp_path / "wanted")
    assert [t["grade"] for t in shared.json("check", *batch, *check, status=1)] == [
        "passed",
        "failed",
    ]
    assert "100% (1/1, k=2)" in shared.cli("batches", right["batch"]).stdout
    shared.cli("wait", wrong["id"], status=1)

    shared.cli("grade", wrong["id"], "--as", "passed", "--reason", "5 will do")
    assert "keeps the grade that you gave it" in shared.cli("check", *batch).stderr
    shared.cli("wait", *batch)
    acts = [(entry["kind"], entry["content"]) for entry in shared.json("audit", wrong["id"])]
    assert acts[-2:] == [("code", "cmp out wanted"), ("grade", "passed: 5 will do")]
    (task,) = shared.json("check", wrong["id"], "--check", "", "--expected", "done")
    assert (task["check"], task["grade"]) == (None, "passed")
    assert "wanted as /workspace/wanted" in shared.cli("show", right["id"]).stdout
    assert "read-only" in shared.refused("grade", wrong["id"], "--as", "none", "--read-only")
