import json
import re

from sandtower.demo.scenes import SCENES
from tests.cli.driver import Driver, left_behind
from tests.support.waiting import until


def test_the_headless_demo(tower, client, tmp_path):
    done = tower.cli("demo", "--json")
    tasks = {task["name"]: task for task in json.loads(done.stdout)}

    assert {task["state"] for task in tasks.values()} == {"done"}
    assert len({task["container"] for task in tasks.values()}) == 6
    outcomes = {name: [b["outcome"] for b in task["blocks"]] for name, task in tasks.items()}
    assert outcomes["top-region"] == ["error", "ok"]
    assert outcomes["tidy-up"] == ["denied", "ok"]
    assert outcomes["collatz"] == ["interrupted", "ok"]
    for name, facts in {
        "primes": ["9592"],
        "top-region": ["west", "120,100"],
        "growth": ["148,900", "155,800", "+4.63%"],
        "tidy-up": ["kept sales.csv"],
        "collatz": ["111"],
    }.items():
        assert all(fact in tasks[name]["answer"] for fact in facts), tasks[name]["answer"]
    assert "scripted" in done.stderr
    assert re.search(r"Verdict: cpu.*line \d+, in <module>", done.stderr, re.DOTALL)

    tower.cli("files", "chart", "--to", tmp_path / "chart")
    assert (tmp_path / "chart/revenue.png").read_bytes().startswith(b"\x89PNG")

    orphan = re.search(r"left (\S+) behind", done.stderr)[1]
    names = {name for found in client.api.containers(all=True) for name in found["Names"]}
    assert not names & {f"/{name}" for name in [orphan, *(t["container"] for t in tasks.values())]}
    assert not list(tower.home.rescued.glob("*"))


def test_a_live_demo_asks_the_configured_model_and_cleans_up_when_stopped(tower, client):
    driver = Driver(tower.home, tower.endpoint)
    driver.environ["OPENAI_BASE_URL"] = tower.endpoint.url
    tower.home.config.write_text('[defaults]\nmodel = "mine"\n')
    tower.endpoint.script("", tower.endpoint.hang)
    with driver.background("demo", "--live") as demo:
        demo.prints("as an orphan")
        until(lambda: len(tower.endpoint.calls) == len(SCENES), "each task to ask the model")
        demo.process.terminate()
        demo.ends(143)
        assert "Removed the demo's orphan" in demo.stderr
    assert {call["model"] for call in tower.endpoint.calls} == {"mine"}
    for task in tower.json("ps", "--all"):
        assert task["state"] == "killed"
        assert not left_behind(client, task["id"])
