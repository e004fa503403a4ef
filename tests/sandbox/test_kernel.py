"""How Python blocks run in a shared IPython session."""

import asyncio
import re

import pytest

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from tests.support.sandboxes import Running, commands, python, shell, tar_of
from tests.support.waiting import DEADLINE, eventually


@pytest.fixture
async def kernel(yard):
    sandbox = await yard.start(kernel=True)
    await python(sandbox, "kept = 42")
    return sandbox


async def printed(sandbox, source):
    execution = await python(sandbox, source)
    assert (execution.outcome, execution.variables_lost) == ("ok", None), execution.output
    return execution.output


async def roles(sandbox):
    found = await sandbox.processes()
    return {p.command: p.role for p in found if p.role != "sandtower" and p.state != "Z"}


async def test_cells_behave_as_in_a_notebook(kernel):
    assert kernel.receipt.kernel
    assert await printed(kernel, "print('é', __name__)\nkept + 1") == "é __main__\n43\n"
    assert await printed(kernel, "_ * 2") == "86\n"
    assert await printed(kernel, "kept;") == ""
    assert await printed(kernel, "!echo {kept}; [[ a ]] && echo bash >&2") == "42\nbash\n"
    assert await printed(kernel, "words = !printf 'a\\nb'\nlist(words)") == "['a', 'b']\n"
    assert await printed(kernel, "%%bash\necho in bash") == "in bash\n"
    assert "Wall time" in await printed(kernel, "%matplotlib inline\n%time timed = 1")
    assert await printed(kernel, "import asyncio\nawait asyncio.sleep(0, timed)") == "1\n"
    parser = "import argparse; argparse.ArgumentParser().parse_args()"
    assert await printed(kernel, parser) == "Namespace()\n"
    assert await printed(kernel, f"len('{'é' * (MIB // 2 - 20)}')") == f"{MIB // 2 - 20}\n"
    pool = """
        import multiprocessing, os
        def add(n): return n + kept
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(add, [1, 2]))
        if child := os.fork():
            os.waitpid(child, 0)
    """
    assert await printed(kernel, pool) == "[43, 44]\n"

    await printed(kernel, "import csv; rows = csv.writer(open('a', 'w')); rows.writerow('ab')")
    assert (await shell(kernel, "cat a; echo 'late = 1' > late.py")).output.strip() == "a,b"
    assert await printed(kernel, "import late; late.late") == "1\n"
    apart = Code(language="python", code="print('kept' in globals())")
    assert (await kernel.run(apart, Stopwatch(DEADLINE), apart=True)).output == "False\n"
    listening = "cat /proc/net/{tcp,udp}* | grep -c :; grep -c ' 00010000 ' /proc/net/unix"
    assert (await shell(kernel, listening)).output == "0\n0\n"


async def test_a_failure_reads_as_a_script_s_and_keeps_the_variables(kernel):
    await printed(kernel, "def halve(n):\n    return n / 0\n")
    failed = await python(kernel, "before = 1\nhalve(before)")
    assert (failed.outcome, failed.exit_code, failed.parsed) == ("error", 1, True)
    assert re.findall(r"cell-(\d).py\", line (\d)", failed.output) == [("3", "2"), ("2", "2")]
    assert "return n / 0" in failed.output
    assert "IPython" not in failed.output

    broken = await python(kernel, "before = 2\nprint(")
    assert (broken.outcome, broken.parsed, "SyntaxError" in broken.output) == ("error", False, True)
    for source, code, output in (
        ("import sys; sys.exit(3)", 3, ""),
        ("exit()", 0, ""),
        ("sys.exit('no data')", 1, "no data\n"),
        ("%nonsense", 1, "UsageError: Line magic function `%nonsense` not found.\n"),
    ):
        ended = await python(kernel, source)
        assert (ended.exit_code, ended.output) == (code, output)
    await printed(kernel, "sys.stdout.close(); sys.stderr.close()")
    assert await printed(kernel, "kept, before") == "(42, 1)\n"


async def test_plain_python_is_never_taken_for_a_command(kernel):
    await kernel.put_archive(tar_of({"sales": b"1"}))
    for source in ("rm /workspace/sales", "%time rm /workspace/sales"):
        assert "NameError" in (await python(kernel, source)).output
    assert await printed(kernel, "'''\n>>> a\n... b'''") == "'\\n>>> a\\n... b'\n"
    assert await printed(kernel, "!ls") == "sales\n"


async def test_no_file_of_a_block_s_runs_when_a_kernel_starts(kernel):
    plant = """
        mkdir -p ~/.ipython/profile_default/startup
        for file in IPython.py traitlets.py ~/.ipython/profile_default/{startup/a,ipython_config}.py
        do echo 'open("/workspace/ran", "w")' > $file; done
    """
    await shell(kernel, plant)
    assert (await python(kernel, "import os; os._exit(0)")).variables_lost == "during"
    assert await printed(kernel, "import os; os.path.exists('ran')") == "False\n"


async def test_rich_output_is_text_for_the_model_and_files_for_the_operator(kernel):
    source = """
        import pandas as pd, PIL.Image
        from IPython.display import HTML, Markdown
        display(Markdown("**bold**"), HTML("<style>p{}</style><p>a &amp; b</p><p>c"))
        display(PIL.Image.new("RGB", (3, 2)))
        pd.DataFrame({"a": [1]})
    """
    assert (await printed(kernel, source)).split("\n") == [
        "**bold**",
        "a & b",
        "c",
        "[The page is saved as /workspace/page-1.html]",
        "[The image is saved as /workspace/image-2.png]",
        "   a",
        "0  1",
        "",
    ]
    wide = await printed(kernel, "pd.DataFrame([{f'column {n}': n for n in range(16)}])")
    assert all(f"column {n}" in wide for n in range(16))
    assert (await printed(kernel, "pd.Series([1, 2]).plot();")).endswith("chart-3.png]\n")
    figure = "import matplotlib.pyplot as plt\nfigure, axes = plt.subplots()\nfigure"
    assert await printed(kernel, figure) == "[The chart is saved as /workspace/chart-4.png]\n"
    assert (await printed(kernel, "axes.set_title('x'); plt.show()")).endswith("chart-5.png]\n")
    assert await printed(kernel, "plt.show()") == ""
    assert await printed(kernel, "plt.plot([1]); plt.savefig('own.png')") == ""
    heads = await shell(
        kernel, "for file in *.png; do echo $file $(head -c4 $file | tail -c3); done"
    )
    names = ("chart-3", "chart-4", "chart-5", "image-2", "own")
    assert heads.output == "".join(f"{name}.png PNG\n" for name in names)


@pytest.mark.parametrize(
    "waiting",
    ["spin()", "!sleep 600", "import os; os.system('setsid sleep 600 & sleep 600')"],
    ids=["python", "command", "system"],
)
async def test_a_timeout_ends_only_the_cell_and_what_it_started(kernel, waiting):
    earlier = """
        import subprocess, time
        server = subprocess.Popen(["sleep", "700"])
        def spin():
            while True: time.sleep(0.01)
    """
    await printed(kernel, earlier)
    assert await roles(kernel) == {"IPython kernel": "kernel", "sleep 700": "background"}
    running = await Running.start(kernel, f"print('ready')\n{waiting}\nkept = 0")

    async def at_second_line():
        stacks = await kernel.stacks()
        started = waiting == "spin()" or "sleep 600" in await roles(kernel)
        return started and stacks and stacks[0].frames[-1].line == 2

    await eventually(at_second_line, "the wait")
    found = await roles(kernel)
    assert (found["IPython kernel"], found["sleep 700"]) == ("block", "background")
    ended = await running.time_out()

    assert (ended.outcome, ended.exit_code, ended.variables_lost) == ("timeout", None, None)
    frames = ended.stacks[0].frames
    assert (frames[-1].in_block, frames[-1].source) == (True, waiting)
    if waiting == "spin()":
        assert frames[0].source.strip() == "while True: time.sleep(0.01)"
    assert await printed(kernel, "kept, server.poll()") == "(42, None)\n"
    assert await commands(kernel) == ["IPython kernel", "sleep 700"]


async def test_an_interrupt_a_cancellation_and_a_pause_keep_the_variables(kernel):
    counting = "print('ready')\nimport time\nwhile True: time.sleep(0.01)"
    running = await Running.start(kernel, counting)
    assert kernel.interrupt()
    assert (await running.task).outcome == "interrupted"

    running = await Running.start(kernel, counting)
    await kernel.set_paused(True)
    running.task.cancel()
    await asyncio.wait([running.task])
    waiting = asyncio.create_task(printed(kernel, "kept"))
    await kernel.set_paused(False)
    assert await waiting == "42\n"

    flood = await python(kernel, "for _n in range(2000): print('x' * 100_000)")
    assert (flood.outcome, flood.dropped > 100 * MIB) == ("ok", True)
    peak = "import resource; resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 150_000"
    assert await printed(kernel, peak) == "True\n"


async def test_a_cell_that_will_not_stop_costs_the_kernel(kernel):
    deaf = """
        import signal, subprocess
        signal.signal(signal.SIGINT, lambda *_: None)
        subprocess.Popen(["sleep", "600"])
        print("ready")
        while True: signal.pause()
    """
    ended = await (await Running.start(kernel, deaf)).time_out()
    assert (ended.outcome, ended.variables_lost) == ("timeout", "during")
    assert await commands(kernel) == []
    assert await printed(kernel, "'kept' in globals()") == "False\n"


async def test_the_limits_hold_and_a_new_kernel_follows(yard):
    sandbox = await yard.start(kernel=True, memory=256 * MIB, pids=48, workspace=8 * MIB)
    full = await python(sandbox, "kept = 1\nopen('big', 'wb').write(bytes(20_000_000))")
    assert (full.outcome, full.variables_lost) == ("disk", None)

    hog = "!rm big\nhog = b'x' * 300_000_000"
    starved = await python(sandbox, hog)
    assert (starved.outcome, starved.exit_code, starved.variables_lost) == ("oom", 137, "during")
    await printed(sandbox, "kept = 2")
    await sandbox.update(SandboxSpec(kernel=True, pids=48, workspace=8 * MIB, cpus=2))
    grown = "hog = b'x' * 300_000_000\nimport os; kept, os.environ['OMP_NUM_THREADS']"
    assert await printed(sandbox, grown) == "(2, '2')\n"

    bomb = await python(
        sandbox, "del hog\nwhile True:\n    try: os.fork()\n    except OSError: break"
    )
    assert bomb.outcome == "pids"
    assert (await shell(sandbox, "echo room")).output == "room\n"
    assert (await python(sandbox, "1 + 1")).output == "2\n"


async def test_a_kernel_that_ends_between_cells_is_told_of_once(kernel):
    async def pid():
        return next(p.pid for p in await kernel.processes() if p.role == "kernel")

    killing = await shell(
        kernel, f"kill -9 {await pid()}; while [ -e /proc/{await pid()} ]; do :; done"
    )
    assert (killing.outcome, killing.variables_lost) == ("ok", "during")
    await printed(kernel, "kept = 1")

    await kernel.signal(await pid(), "KILL")
    await eventually(lambda: _none_left(kernel), "the kernel's end")
    fresh = await python(kernel, "'kept' in globals()")
    assert (fresh.output, fresh.variables_lost) == ("False\n", "before")

    orphaned = await python(kernel, "import os, time; os.kill(os.getppid(), 9); time.sleep(600)")
    assert (orphaned.outcome, orphaned.variables_lost) == ("error", "during")
    assert await printed(kernel, "1") == "1\n"


async def _none_left(sandbox):
    return not await commands(sandbox)


async def test_an_image_without_ipython_is_refused_by_name(yard):
    packages = tuple(p for p in yard.image.packages if not p.startswith("ipython "))
    plain = yard.image.model_copy(update={"packages": packages})
    with pytest.raises(SandtowerError, match=f"{plain.reference} has no IPython") as refused:
        await yard.start(kernel=True, image=plain)
    assert refused.value.code == "image"
