import csv
import io
import json

from sandtower.core.text import digest
from tests.support.endpoint import shell


def test_deny_edit_grant_and_the_trail_that_they_leave(shared, tmp_path):
    steps = [shell(f"echo {word}") for word in ("one", "two", "three", "four")]
    task = shared.detached(*steps, flags=())

    first = shared.pending(task)
    [listed] = [request for request in shared.json("approvals") if request["task"] == task]
    assert (listed["id"], listed["kind"], listed["content"].strip()) == (
        first.id,
        "code",
        "echo one",
    )
    assert listed["sha256"] == digest(listed["content"])
    assert f"approve {first.id} --sha256 {first.sha256}" in shared.cli("approvals").stdout
    diagnosis = shared.json("why", task)
    assert diagnosis["verdict"] == "approval"
    assert set(diagnosis) == {"verdict", "evidence", "remedy", "fix", "causes", "stacks"}
    assert diagnosis["remedy"].startswith("Read it with `sandtower approvals`, then")
    shared.cli("why", task, "--fix", status=1)
    assert "does not match" in shared.refused("approve", first.id, "--sha256", "0" * 64, status=1)
    assert "empty" in shared.refused("approve", first.id, "--sha256", "")
    assert shared.json("deny", first.id, "--reason", "=not that")[0]["decision"] == "denied"
    assert "already denied" in shared.refused("approve", first.id, status=1)

    (tmp_path / "mine.sh").write_bytes("echo edited\r\n".encode("utf-16"))  # as Windows saves it
    shared.cli("approve", shared.pending(task).id, "--code-file", tmp_path / "mine.sh")
    shared.cli("approve", shared.pending(task).id, "--scope", "task")

    [done] = shared.json("wait", task)
    assert [block["outcome"] for block in done["blocks"]] == ["denied", "ok", "ok", "ok"]
    assert [block["output"].strip() for block in done["blocks"][1:]] == ["edited", "three", "four"]
    assert "  | -echo two\n  | +echo edited" in shared.cli("logs", task).stdout
    events = [json.loads(line) for line in shared.cli("logs", task, "--json").stdout.splitlines()]
    assert (events[0]["type"], events[-1]["type"]) == ("submitted", "ended")

    trail = [entry for entry in shared.json("audit", task) if entry["kind"] == "code"]
    assert [entry["decision"] for entry in trail] == ["denied", "approved", "approved", "approved"]
    assert trail[1]["content"] == "echo edited\n"
    between = "--since", trail[0]["at"], "--until", trail[0]["at"]
    [row] = csv.DictReader(io.StringIO(shared.cli("audit", task, "--csv", *between).stdout))
    assert row["decision"] == "denied"
    assert not row["reason"].startswith("=")


def test_a_grant_covers_a_batch_until_it_is_revoked(shared):
    prompts = [shared.endpoint.script(f"granted {n}", shared.endpoint.hang) for n in "ab"]
    tasks = shared.json("run", *prompts, "--base-url", shared.endpoint.url, "--detach")
    granted = shared.json("grant", tasks[0]["id"], "--batch")
    assert [task["grant"] for task in granted] == ["batch", "batch"]
    assert [task["grant"] for task in shared.json("revoke", tasks[1]["id"])] == [None, None]
    assert shared.cli("kill", "--batch", tasks[0]["batch"]).stdout.count("Killed") == 2
    none = "--batch", tasks[0]["batch"], "--state", "running"
    assert shared.json("wait", *none) == shared.json("files", *none) == []
    assert "is killed" in shared.refused("kill", tasks[0]["id"], status=1)


def test_a_rule_is_drafted_previewed_and_added(shared, tmp_path):
    # No other test runs `seq`, so the rule changes nothing for those that share this home.
    task = shared.detached(shell("seq 1"), shell("seq 2"), shell("seq 3"), flags=())
    first = shared.pending(task)
    drafted = shared.cli("rule", "draft", first.id, "--read-only").stdout
    assert shared.json("rule", "draft", first.id)["commands"] == ["seq"]
    shared.cli("deny", first.id)
    assert "approvals" in shared.refused("rule", "draft", first.id)

    second = shared.pending(task)
    previewed = shared.cli("rule", "preview", "-", "--read-only", input=drafted)
    assert "seq 1" in previewed.stdout
    assert "(1 denied)" in previewed.stderr
    assert not shared.home.config.exists()
    assert "allow" in shared.refused("rule", "add", "-", input='name = "a"\naction = "alow"')

    (tmp_path / "rule.toml").write_text(drafted)
    added = shared.json("rule", "add", tmp_path / "rule.toml")
    assert drafted in shared.home.config.read_text()
    shared.cli("approve", second.id)
    shared.until_state(task, "done")
    matched = shared.json("rule", "preview", tmp_path / "rule.toml")
    assert [entry["content"].strip() for entry in matched] == ["seq 3", "seq 2", "seq 1"]
    assert added["name"] in matched[0]["by"]
