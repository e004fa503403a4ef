"""The README's examples run as they are written, and the manual's links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.endpoint import python

ROOT = Path(__file__).parents[1]
CHART = """import pandas as pd
sales = pd.read_csv("sales.csv", parse_dates=["date"])
sales.groupby(sales.date.dt.month).revenue.sum().plot.bar().figure.savefig("revenue.png")"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def test_the_commands_run(tower, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    interactive, scripted = examples("sh")

    def run(lines):
        environ = {"OPENAI_BASE_URL": tower.endpoint.url}
        commands = [shlex.split(line)[1:] for line in lines.splitlines()]
        return [tower.cli(*command, cwd=tmp_path, environ=environ).stdout for command in commands]

    run(interactive)
    assert [task["state"] for task in tower.json("ps", "--all")] == ["done"] * 5

    tower.endpoint.script("Chart revenue by month", python(CHART))
    audit = run(scripted)[-1]
    assert (tmp_path / "results" / "revenue.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/png" in (tmp_path / "chart.html").read_text()
    assert "approved" in audit


def test_the_script_runs(tower):
    (script,) = examples("python")
    output = subprocess.check_output([sys.executable, "-c", script], env=tower.environ, text=True)
    assert output.strip() == "42"


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
