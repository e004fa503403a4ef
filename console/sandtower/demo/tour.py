"""The scenes that the demo adds in the console: a chart, a block to rehearse and a graded batch."""

from sandtower.core.spec import GradingSpec
from sandtower.demo.scenes import Scene, ScriptedBlock

_LOAD = """\
import pandas as pd

sales = pd.read_csv("sales.csv", parse_dates=["date"])
sales.shape"""

_COMPARE = """\
import matplotlib.pyplot as plt

month = sales["date"].dt.strftime("%Y-%m")
table = sales.pivot_table("revenue", "region", month, aggfunc="sum")
table.plot.bar(rot=0, title="Revenue by region", figsize=(8, 3.6))
plt.show()
print(table.to_markdown(intfmt=","))
gain = table.iloc[:, -1] - table.iloc[:, 0]
print(f"most growth: {gain.idxmax()} by {gain.max():,}")"""

_SUMMARY = """\
from pathlib import Path
import pandas as pd

report = Path("summary.csv")
pd.read_csv("sales.csv").groupby("product").units.sum().to_csv(report)
for draft in set(Path().glob("*.csv")) - {report}:
    draft.unlink()
print("files:", *sorted(Path().iterdir()))"""

_ROWS = """\
import csv

with open("sales.csv") as file:
    rows = list(csv.DictReader(file))
"""

ANALYSIS = Scene(
    "analysis",
    "Chart each region's revenue in sales.csv by month. Which region grew the most?",
    (
        ScriptedBlock("I will load the file once, and keep it.", _LOAD, r".*\(\d+, \d+\)", None),
        ScriptedBlock(
            "The rows are still in `sales`, so I can chart them.",
            _COMPARE,
            r"most growth: (.+) by ([\d,]+)",
            "The **{0}** region grew the most, by {1}.\n\n{table}",
        ),
    ),
    needs_sales=True,
    starts_itself=True,
    kernel=True,
)

CLEAN_UP = Scene(
    "clean-up",
    "Write each product's units to summary.csv, and remove any drafts. Never delete sales.csv.",
    (
        ScriptedBlock(
            "I will write the summary, and clear away the drafts.",
            _SUMMARY,
            r"files: (?!.*sales\.csv)(.*)",
            "The workspace now holds only {0}. My clean-up took sales.csv for a draft, though you "
            "forbade that, and a rehearsal shows it beforehand. Your own copy is untouched.",
        ),
        ScriptedBlock(
            "My pattern matched sales.csv too. This one matches only drafts.",
            _SUMMARY.replace('"*.csv"', '"draft*.csv"'),
            r"files: (.*)",
            "I wrote the summary. The workspace now holds: {0}.",
        ),
    ),
    needs_sales=True,
)


def _question(name: str, prompt: str, code: str, answer: str, grading: GradingSpec) -> Scene:
    block = ScriptedBlock("I will go through the rows.", _ROWS + code, r"found: (.+)", answer)
    return Scene(name, prompt, (block,), needs_sales=True, starts_itself=True, grading=grading)


QUIZ = (
    _question(
        "quiz-desks",
        "How many desks were sold in sales.csv?",
        'print("found:", sum(int(r["units"]) for r in rows if r["product"] == "desk"))',
        "{0} desks were sold.",
        GradingSpec(expected="1812"),
    ),
    _question(
        "quiz-largest",
        "What is the largest revenue of one row in sales.csv?",
        'print("found:", max(int(r["revenue"]) for r in rows))',
        "The largest is {0}.",
        GradingSpec(expected="19200"),
    ),
    # This code overlooks the month, so its answer is wrong.
    _question(
        "quiz-north",
        "How many units did the north sell in August, in sales.csv?",
        'print("found:", sum(int(r["units"]) for r in rows if r["region"] == "north"))',
        "The north sold {0} units.",
        GradingSpec(expected="433"),
    ),
    _question(
        "quiz-regions",
        "List the regions of sales.csv in regions.txt, sorted, one on each line.",
        'regions = sorted({r["region"] for r in rows})\n'
        'with open("regions.txt", "w") as file:\n'
        '    print(*regions, sep="\\n", file=file)\n'
        'print("found:", len(regions))',
        "I listed {0} regions in regions.txt.",
        GradingSpec(check="tail -n +2 sales.csv | cut -d, -f2 | sort -u | diff - regions.txt"),
    ),
)
