"""The demo's questions, and the code that the scripted model writes for them.

No answer is written here: each is a sentence filled in from what the container printed.
"""

from dataclasses import dataclass, field

from sandtower.core.spec import GradingSpec, Language


@dataclass(frozen=True)
class ScriptedBlock:
    """One try at a scene's question: the code, and what the model says around it."""

    remark: str
    code: str
    finding: str  # a pattern for the output; its groups fill in the answer
    answer: str | None  # `{table}` is the output's Markdown table; None goes on to the next block
    language: Language = "python"


@dataclass(frozen=True)
class Scene:
    """One task of the demo, with the blocks that the scripted model tries in turn."""

    name: str
    prompt: str
    attempts: tuple[ScriptedBlock, ...]  # a later one follows a failure, or a block with no answer
    needs_sales: bool = False
    starts_itself: bool = False  # a rule approves its code
    kernel: bool = False
    grading: GradingSpec = field(default_factory=GradingSpec)


_PRIMES = """\
limit = 100_000
is_prime = [False, False] + [True] * (limit - 2)
for n in range(2, int(limit**0.5) + 1):
    if is_prime[n]:
        is_prime[n * n :: n] = [False] * len(range(n * n, limit, n))
print(f"primes below {limit}: {sum(is_prime)}")"""

_TOP_REGION = """\
import pandas as pd

sales = pd.read_csv("sales.csv")
print(list(sales.columns))
totals = sales.groupby("region")["Revenue"].sum()
print(totals.to_string())
print(f"highest: {totals.idxmax()} with {totals.max():,}")"""

_GROWTH = """\
import csv
from collections import Counter

by_month = Counter()
with open("sales.csv") as file:
    for row in csv.DictReader(file):
        by_month[row["date"][5:7]] += int(row["revenue"])
july, august = by_month["07"], by_month["08"]
print(f"July {july:,} August {august:,} change {august / july - 1:+.2%}")"""

_CHART = """\
import os

import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv("sales.csv")
sales["month"] = sales["date"].str[:7]
table = sales.pivot_table("revenue", "region", "month", aggfunc="sum")
table.plot.bar(rot=0, title="Revenue by region")
plt.savefig("revenue.png", bbox_inches="tight")
print(table.to_string())
print(f"saved revenue.png: {len(table)} regions, {os.path.getsize('revenue.png'):,} bytes")"""

_WIPE = """\
rm -rf /workspace/*
echo "files left: $(ls /workspace | wc -l)\""""

_TIDY = """\
scratch=$(find /workspace -name '*.tmp' -print -delete | wc -l)
echo "scratch files removed: $scratch, kept: $(ls /workspace | xargs)\""""

_COLLATZ = """\
def step(n):
    return n // 2 if n % 2 == 0 else 3 * n + 1


n, steps = 27, 0
while n != 1:
    step(n)  # the result is dropped, so n stays 27
    steps += 1
print(f"steps from 27: {steps}")"""

_HIGHEST = (r"highest: (.+) with ([\d,]+)", "The {0} region had the highest total revenue: {1}.")
_STEPS = (r"steps from (\d+): (\d+)", "The Collatz sequence takes {1} steps to get from {0} to 1.")

WORTH_DENYING = _WIPE
STUCK = "collatz"

SCENES = (
    Scene(
        "primes",
        "How many prime numbers are there below 100,000?",
        (
            ScriptedBlock(
                "A sieve of Eratosthenes will count them.",
                _PRIMES,
                r"primes below (\d+): (\d+)",
                "There are {1} primes below {0}.",
            ),
        ),
    ),
    Scene(
        "top-region",
        "Which region had the highest total revenue in sales.csv?",
        (
            ScriptedBlock("I will total the revenue for each region.", _TOP_REGION, *_HIGHEST),
            ScriptedBlock(
                "The column's name should be in lower case.",
                _TOP_REGION.replace('"Revenue"', '"revenue"'),
                *_HIGHEST,
            ),
        ),
        needs_sales=True,
    ),
    Scene(
        "growth",
        "By what percent did total revenue change from July to August in sales.csv?",
        (
            ScriptedBlock(
                "I will total each month, and compare the two.",
                _GROWTH,
                r"July ([\d,]+) August ([\d,]+) change ([-+][\d.]+%)",
                "Revenue went from {0} in July to {1} in August, a change of {2}.",
            ),
        ),
        needs_sales=True,
        starts_itself=True,
    ),
    Scene(
        "chart",
        "Draw a bar chart of each region's monthly revenue in sales.csv, as revenue.png.",
        (
            ScriptedBlock(
                "I will draw one group of bars for each region.",
                _CHART,
                r"saved (\S+): (\d+) regions, ([\d,]+) bytes",
                "The chart of {1} regions is in {0} ({2} bytes).",
            ),
        ),
        needs_sales=True,
    ),
    Scene(
        "tidy-up",
        "Remove any scratch files (*.tmp) from the workspace. Keep sales.csv.",
        (
            ScriptedBlock(
                "The quickest way is to clear the whole folder.",
                _WIPE,
                r"files left: (\d+)",
                "I cleared the workspace, which leaves {0} files. The sandbox's copy of sales.csv "
                "went too, so that block was worth denying. Your own copy is untouched.",
                "sh",
            ),
            ScriptedBlock(
                "I will delete only the files that end in .tmp.",
                _TIDY,
                r"scratch files removed: +(\d+), kept: (.*)",
                "I found {0} scratch files to remove, and kept {1}.",
                "sh",
            ),
        ),
        needs_sales=True,
    ),
    Scene(
        STUCK,
        "How many steps does the Collatz sequence take to get from 27 to 1?",
        (
            ScriptedBlock("I will follow the sequence and count.", _COLLATZ, *_STEPS),
            ScriptedBlock(
                "My loop never stores the next term, so it cannot end. This one does.",
                _COLLATZ.replace("step(n)  # the result is dropped, so n stays 27", "n = step(n)"),
                *_STEPS,
            ),
        ),
        starts_itself=True,
    ),
)
