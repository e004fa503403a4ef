"""What is checked. The prompts suit SmolLM2-135M-Instruct, which can copy code but not write it."""

import csv
import re
import shlex
from collections.abc import AsyncIterator

from benchmarks.real_model.rig import ROOT, Rig
from sandtower.core import events as ev
from sandtower.sandbox.api import CODE_USER

Result = tuple[str, bool, str]  # the claim, whether it holds, and the evidence

WINDOW = 768
# The server's count of prompt tokens leaves out those that it had cached.
ALONE = ("--parallel", "1", "--ctx-size", str(WINDOW), "--no-cache-prompt")
RAMBLE = "Write a python block that prints 1234*5678."
# A small model may never come to an answer. That is its own failure, and the only one allowed.
ITS_OWN_END = {"done", "max_turns"}


def copying(code: str) -> str:
    return f"Repeat this code exactly:\n```python\n{code}\n```"


PRODUCT = copying("import os\nprint(os.getuid(), 1234 * 5678)")


async def replies(rig: Rig) -> AsyncIterator[Result]:
    run = await rig.run([PRODUCT, "--max-turns", "2"], [*ALONE, "--predict", "48"])
    first, streamed = run.all(ev.Replied)[0], "".join(run.pieces)
    yield (
        "a reply streams",
        len(run.pieces) > 1 and first.text.startswith(streamed),
        f"{len(streamed)} of {len(first.text)} characters in {len(run.pieces)} pieces",
    )
    yield (
        "usage is the server's",
        run.tokens == run.server_tokens and run.tasks[0]["tokens"] == sum(run.tokens),
        f"tokens in and out: ours {run.tokens}, the server's {run.server_tokens}",
    )
    printed = [f"{CODE_USER} {1234 * 5678}\n"]
    yield "its code runs in a sandbox", run.outputs[:1] == printed, f"it printed {run.outputs[:1]}"

    # One token less leaves out only the end mark, so the block looks whole.
    short = str((first.tokens_out or 0) - 1)
    run = await rig.run([PRODUCT, "--max-turns", "1"], [*ALONE, "--predict", short])
    same = [reply.text for reply in run.all(ev.Replied)] == [first.text]
    yield "a cut reply does not run", same and not run.outputs, f"cut at {short} tokens: {run}"

    arguments = [PRODUCT, "--max-turns", "2", "--api", "responses"]
    run = await rig.run(arguments, [*ALONE, "--predict", "48"])
    yield (
        "the Responses API works",
        run.outputs[:1] == printed and run.tokens == run.server_tokens,
        f"{run}; tokens ours {run.tokens}, the server's {run.server_tokens}",
    )


async def rambles(rig: Rig) -> AsyncIterator[Result]:
    run = await rig.run([RAMBLE, "--max-turns", "2"], [*ALONE, "--ignore-eos"])
    totals = [reply.tokens for reply in run.all(ev.Replied)]
    yield (
        "a ramble is asked for again",
        (run.endings, run.outputs, totals) == (["max_turns"], [], [WINDOW, WINDOW]),
        f"calls of {totals} tokens in a window of {WINDOW}: {run}",
    )

    config = "[limits]\ncode = 16"
    run = await rig.run([RAMBLE, "--max-turns", "1"], [*ALONE, "--ignore-eos"], config)
    named = any("[limits]" in note.text for note in run.all(ev.Noted))
    yield "our own cap stops a ramble", named and run.endings == ["max_turns"], str(run)


async def readme(rig: Rig) -> AsyncIterator[Result]:
    line = re.findall(r"^sandtower run (.*)", (ROOT / "README.md").read_text(), re.MULTILINE)[0]
    server = ["--ctx-size", "8192", "--predict", "400"]
    without_loops = [*server, "--dry-multiplier", "0.8"]
    run = await rig.run([*shlex.split(line), "--max-turns", "5"], without_loops)
    answers = [(task["answer"] or "")[:60] for task in run.tasks]
    yield "the README's example runs", set(run.endings) <= ITS_OWN_END, f"{run}; {answers}"

    code = 'import pandas\nprint(pandas.read_csv("sales.csv").revenue.sum())'
    arguments = [copying(code), "--input", "examples/sales.csv", "--max-turns", "2"]
    run = await rig.run(arguments, server)
    rows = csv.DictReader((ROOT / "examples" / "sales.csv").read_text().splitlines())
    total = sum(int(row["revenue"]) for row in rows)
    yield "its code reads the CSV", run.outputs[:1] == [f"{total}\n"], f"{run.outputs[:1]}; {run}"


async def slots(rig: Rig) -> AsyncIterator[Result]:
    factors = range(5671, 5677)
    prompts = [PRODUCT.replace("5678", str(factor)) for factor in factors]
    wanted = {f"{CODE_USER} {1234 * factor}\n" for factor in factors}
    servers = {
        "six tasks share two slots": ["--parallel", "2", "--ctx-size", "2048"],
        "and one small window": ["--parallel", "4", "--kv-unified", "--ctx-size", "1024"],
    }
    for claim, server in servers.items():
        run = await rig.run([*prompts, "--max-turns", "2"], [*server, "--predict", "48"])
        yield (
            claim,
            set(run.endings) <= ITS_OWN_END and wanted <= set(run.outputs),
            f"{run}; {len(wanted & set(run.outputs))} printed their own product; "
            f"{len(run.all(ev.Retrying))} calls were made again",
        )


async def window(rig: Rig) -> AsyncIterator[Result]:
    server = [*ALONE, "--predict", "64"]
    for claim, count, turns in (("an output", 900, 2), ("a conversation", 30, 8)):
        prompt = copying(f"print(list(range({count})))")
        run = await rig.run([prompt, "--max-turns", str(turns)], server)
        compactions, last = run.all(ev.Compacted), run.all(ev.Billed)[-1]
        yield (
            f"{claim} outgrows the window",
            set(run.endings) <= ITS_OWN_END
            and {compaction.window.size for compaction in compactions} == {WINDOW}
            and isinstance(last, ev.Replied)
            and run.tokens == run.server_tokens,
            f"{run}; {len(compactions)} compactions, "
            f"{sum(bool(compaction.summary) for compaction in compactions)} with a summary",
        )

    run = await rig.run(["word " * WINDOW], ALONE)
    yield "a huge prompt fails clearly", run.endings == ["model_context"], run.tasks[0]["error"]


CHECKS = {check.__name__: check for check in (replies, rambles, readme, slots, window)}
