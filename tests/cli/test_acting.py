import asyncio

from tests.support.endpoint import shell


def test_stepping_into_a_running_task(shared):
    task = shared.detached(shell("echo kept > note.txt; echo begun; sleep 600"))
    with shared.background("logs", task, "-f") as logs:
        logs.prints("  | begun")

        assert "kept" in shared.cli("shell", task, input="cat note.txt; exit 3\n", status=3).stdout
        shared.cli("set", task, "--memory", "1200m", "--allow-host", "example.com")
        spec = asyncio.run(shared.task(task)).spec
        assert (spec.sandbox.memory, spec.network.allow) == (1200 << 20, ("example.com",))
        assert shared.json("cut", task)["network"] == "none"

        assert [paused["state"] for paused in shared.json("pause", task)] == ["paused"]
        assert [listed["id"] for listed in shared.json("ps", "--state", "paused")] == [task]
        assert "Verdict: paused" in shared.cli("why", task, "--fix").stdout
        assert "is running" in shared.refused("unpause", task, status=1)

        shared.cli("say", task, "[1] stop sleeping")
        shared.cli("interrupt", task)
        logs.ends()
        assert logs.stdout.split("coder replied")[1].count("  | begun") == 1
        assert "say by" in logs.stdout

    done = shared.json("show", task)
    assert (done["state"], done["blocks"][0]["outcome"]) == ("done", "interrupted")
    assert "[1] stop sleeping" in done["answer"]
    throwaway = shared.cli("shell", task, input="cat note.txt\n")
    assert "kept" in throwaway.stdout
    assert "throwaway" in throwaway.stderr


def test_resume_retry_fork_and_say(shared):
    steps = shell("echo 1 >> n; cat n"), shell("echo 2 >> n; cat n")
    [task] = shared.json(*shared.scripted(*steps), "--approve", "auto", "--max-turns", 1, status=1)
    assert (task["state"], task["error_code"]) == ("failed", "max_turns")

    [resumed] = shared.json("resume", task["id"], "--max-turns", 9)
    assert resumed["id"] == task["id"]
    assert [block["output"] for block in resumed["blocks"]] == ["1\n", "1\n2\n"]

    [again] = shared.json("retry", task["id"], "--model", "other")
    assert (again["parent"], again["model"], len(again["blocks"])) == (task["id"], "other", 2)

    [forked] = shared.json("fork", task["id"], "--turn", 1, "--message", "a new idea")
    assert forked["blocks"][-1]["output"] == "1\n2\n"
    assert "a new idea" in shared.endpoint.heard(task["prompt"])
    assert "no turn 7" in shared.refused("fork", task["id"], "--turn", 7)

    shared.cli("say", task["id"], "one more thing")
    assert "one more thing" in shared.json("wait", task["id"])[0]["answer"]
