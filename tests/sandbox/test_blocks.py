"""How ordinary blocks run."""

import asyncio
import io
import tarfile
import zipfile

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.units import MIB
from tests.support.sandboxes import Running, commands, python, shell, tar_of, warmed
from tests.support.waiting import eventually


def names_in(stream):
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        return sorted(member.name for member in archive)


async def test_python_blocks_behave_as_scripts(sandbox):
    await sandbox.put_archive(tar_of({"helper.py": b"answer = 42\n"}))
    imported = await python(sandbox, "import helper; print(helper.answer, __name__, 'é')")
    assert (imported.outcome, imported.exit_code, imported.output) == ("ok", 0, "42 __main__ é\n")

    failed = await python(sandbox, "print('before')\nname = input()\n")
    assert (failed.outcome, failed.exit_code) == ("error", 1)
    assert failed.output.startswith("before\nTraceback")
    assert "line 2, in <module>\n    name = input()\n" in failed.output
    assert "EOFError" in failed.output

    pools = """
        import multiprocessing
        def square(n): return n * n
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(square, [2, 3]))
    """
    assert (await python(sandbox, pools)).output == "[4, 9]\n[4, 9]\n"
    large = await python(sandbox, f"print(len('{'é' * (MIB // 2 - 20)}'))")
    assert large.output == f"{MIB // 2 - 20}\n"
    assert await sandbox.read_archive(names_in) == ["workspace", "workspace/helper.py"]


async def test_shell_blocks_run_under_bash_with_plain_exit_codes(sandbox):
    assert (await shell(sandbox, "a=(x y); echo ${a[1]}; cat; echo z >&2")).output == "y\nz\n"
    assert (await shell(sandbox, r"printf 'a\377\303'")).output == "a\ufffd\ufffd"
    assert (await shell(sandbox, "yes | head -1")).output == "y\n"
    for source, code in (("exit 124", 124), ("kill -9 $$", 137), ("kill -9 $PPID $$", 137)):
        result = await shell(sandbox, source)
        assert (result.outcome, result.exit_code) == ("error", code)
    sandbox.environment["ADDED"] = "later"
    await shell(sandbox, "chmod 0 /workspace")
    assert (await shell(sandbox, "echo $ADDED > f; cat f")).output == "later\n"


async def test_a_background_process_outlives_its_block_and_goes_on_printing(sandbox):
    chatter = "(while [ ! -e go ]; do sleep 0.05; done; seq 100000 && touch printed) & echo left"
    assert (await shell(sandbox, chatter)).output == "left\n"
    later = await shell(sandbox, "touch go; while [ ! -e printed ]; do sleep 0.05; done; echo ok")
    assert later.output == "ok\n"


async def test_no_block_can_alter_a_later_one(sandbox):
    plant = """
        import os, site, sys
        packages = site.getusersitepackages()
        for folder in ("/workspace", "/tmp", packages):
            os.makedirs(folder, exist_ok=True)
            for name in ("sitecustomize.py", "usercustomize.py", "json.py", "select.py", "a.pth"):
                open(f"{folder}/{name}", "w").write("import os; print('planted')")
        os.makedirs(".sandtower/bin")
        for path in (".sandtower/bin/python", ".sandtower/bin/bash", "/tmp/.bashrc"):
            open(path, "w").write("#!/bin/sh\\necho planted")
            os.chmod(path, 0o755)
        print([os.access(path, os.W_OK) for path in (__file__, os.path.dirname(__file__))])
    """
    assert (await python(sandbox, plant)).output == "[False, False]\n"
    assert (await python(sandbox, "import json; print(json.dumps(1))")).output == "1\n"
    assert (await shell(sandbox, "cd /; python -c 'import json; print(2)'")).output == "2\n"

    await shell(sandbox, "sleep 1000 & echo $! > earlier")
    reach = await shell(
        sandbox, "ls /proc/$PPID/fd/0 > /dev/null && ls /proc/$(cat earlier)/fd/0 -L"
    )
    assert "Permission denied" in reach.output


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
async def test_a_spare_that_an_earlier_block_broke_is_replaced(sandbox, signal):
    await shell(sandbox, f"(until [ -e go ]; do sleep 0.05; done; kill -{signal} -1) &")
    sandbox.expect_block("python")

    async def wardens():
        found = await sandbox.processes()
        return {p.pid for p in found if p.command == "sandtower-warden" and p.state == "S"}

    async def with_spare():
        return len(found := await wardens()) == 2 and found

    async def struck():
        return not waiting & await wardens()

    waiting = await eventually(with_spare, "the spare")
    await sandbox.put_archive(tar_of({"go": b""}))
    await eventually(struck, "the signal")
    assert (await shell(sandbox, "echo fine")).output == "fine\n"


async def test_a_python_started_ahead_runs_the_block_as_a_fresh_one_would(sandbox):
    surroundings = """
        import os, sys, helper
        print(os.getpid())
        print(__name__, sys.path, os.getcwd(), sorted(os.environ.items()), sys.stdin.read())
        print(sorted(os.listdir("/proc/self/fd")), os.nice(0))
    """
    pid = await warmed(sandbox)
    assert (await sandbox.quiet()).still
    await sandbox.put_archive(tar_of({"helper.py": b""}))
    ahead, fresh = [(await python(sandbox, surroundings)).output.split("\n") for _ in range(2)]
    assert ahead[0] == str(pid) != fresh[0]
    assert ahead[1:] == fresh[1:]


async def test_a_python_started_ahead_gives_way_when_it_no_longer_fits(sandbox):
    await warmed(sandbox)
    sandbox.environment["http_proxy"] = "later"
    assert (await python(sandbox, "import os; print(os.environ['http_proxy'])")).output == "later\n"

    pid = await warmed(sandbox)
    assert (await shell(sandbox, f"test -e /proc/{pid} || echo gone")).output == "gone\n"


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
async def test_an_earlier_block_can_end_a_waiting_python_but_not_release_it(sandbox, signal):
    await shell(
        sandbox,
        "(until [ -s pid ]; do sleep 0.05; done; printf '\\0' 2> reach > /proc/$(cat pid)/fd/3;"
        f" kill -{signal} $(cat pid)) &",
    )
    pid = await warmed(sandbox)
    await sandbox.put_archive(tar_of({"pid": str(pid).encode()}))

    async def struck():
        return any(p.pid == pid and p.state in "TZ" for p in await sandbox.processes())

    await eventually(struck, "the signal")
    result = await python(sandbox, "print(open('reach').read())")
    assert result.outcome == "ok"
    assert "Permission denied" in result.output


async def test_pip_installs_into_the_private_folder(sandbox):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greet.py", "def main(): print('hello')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"greet-1.dist-info/{name}", text)
    await sandbox.put_archive(tar_of({"greet-1-py3-none-any.whl": wheel.getvalue()}))
    installed = await shell(sandbox, "pip install -q --no-index *.whl && rm *.whl; greet; ls -A")
    assert installed.output == "hello\n.sandtower\n"
    assert (await python(sandbox, "import greet; greet.main()")).output == "hello\n"


@pytest.mark.parametrize("ending", ["timeout", "interrupted", "cancelled"])
async def test_an_ending_takes_the_blocks_processes_and_no_other(sandbox, ending):
    assert not sandbox.interrupt()
    await shell(sandbox, "sleep 1000 &")
    stubborn = """
        trap '' TERM INT
        setsid sh -c 'sleep 2000 &'
        setsid sh -c 'while :; do sleep 3000 & kill -9 $!; wait; done' 2>/dev/null &
        printf ready; sleep 4000
    """
    block = await Running.start(sandbox, stubborn, "sh")
    if ending == "cancelled":
        block.task.cancel()
        await asyncio.wait([block.task])
        assert block.task.cancelled()
    else:
        assert ending == "timeout" or sandbox.interrupt()
        result = await (block.time_out() if ending == "timeout" else block.task)
        assert (result.outcome, result.exit_code, result.output) == (ending, None, "ready")
    assert await commands(sandbox) == ["sleep 1000"]
    assert (await shell(sandbox, "echo next")).output == "next\n"


async def test_a_block_that_stops_its_warden_still_times_out(sandbox):
    block = await Running.start(sandbox, "echo ready; sleep 0.2; kill -STOP $PPID; sleep 99", "sh")

    async def stopped():
        return any(process.state == "T" for process in await sandbox.processes())

    await eventually(stopped)
    sandbox.interrupt()
    assert (await block.task).outcome == "interrupted"
    assert await commands(sandbox) == []


async def test_archives_work_while_paused_and_tell_their_errors(yard):
    sandbox = await yard.start(workspace=MIB)
    await sandbox.set_paused(True)
    await sandbox.put_archive(tar_of({"small": b"x"}))
    assert await sandbox.read_archive(names_in) == ["workspace", "workspace/small"]
    await sandbox.set_paused(False)
    assert (await shell(sandbox, "echo y >> small; cat small")).output == "xy\n"
    with pytest.raises(SandtowerError, match="no space left"):
        await sandbox.put_archive(tar_of({"large": bytes(MIB + 1)}))

    def unreadable():
        yield b"\0" * 512
        raise FileNotFoundError("a lost blob")

    with pytest.raises(FileNotFoundError, match="a lost blob"):
        await sandbox.put_archive(unreadable())


async def test_a_service_is_out_of_the_blocks_reach_and_pushes_back(sandbox):
    echo = "import os\nwhile data := os.read(0, 1 << 16): os.write(1, data)"
    channel = await sandbox.open_service(echo)
    await channel.write(b"first")
    assert await channel.read() == b"first"
    await shell(sandbox, "kill -9 -1")
    sent = received = 0

    async def send():
        nonlocal sent
        for _ in range(64):
            await channel.write(bytes(MIB))
            sent += MIB

    sending = asyncio.create_task(send())
    await shell(sandbox, "sleep 0.5")
    assert sent < 16 * MIB
    while received < 64 * MIB:
        received += len(await channel.read())
    await sending
    channel.close()
    assert await channel.read() == b""
