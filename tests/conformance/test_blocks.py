"""What code can do in a sandbox, and what is told of it."""

import asyncio
import io
import tarfile

import pytest

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from sandtower.egress.gateway import Gateway
from sandtower.sandbox.api import Paused
from tests.support.network import ListPolicy
from tests.support.sandboxes import Running, commands, python, shell, tar_of
from tests.support.waiting import eventually

SLEEPER = "echo ready; sleep 1000"


def files_in(tar):
    with tarfile.open(fileobj=io.BytesIO(tar.read())) as archive:
        files = (member for member in archive if member.isfile())
        return {m.name.partition("/")[2]: archive.extractfile(m).read() for m in files}


async def test_blocks_give_output_and_status_and_share_files(sandbox):
    first = await shell(sandbox, "echo one > note; echo out; echo err >&2")
    second = await shell(sandbox, "cat note; exit 3")
    assert (first.outcome, first.exit_code, first.output) == ("ok", 0, "out\nerr\n")
    assert (second.outcome, second.exit_code, second.output) == ("error", 3, "one\n")


async def test_the_receipt_holds_the_walls_and_limits_and_they_are_there(site):
    async with site.open(memory=256 * MIB, pids=50) as sandbox:
        found = {check.setting: check.found for check in sandbox.receipt.checks if check.ok}
        walls = {"network": "none", "root file system": "read-only", "capabilities": "none"}
        wanted = {"memory": "256M", "cpus": "1", "pids": "50", **walls}
        assert wanted.items() <= found.items()
        assert sandbox.receipt.digest == site.image.digest
        assert (await shell(sandbox, "id -u")).output == f"{found['user']}\n" != "0\n"
        assert "Read-only file system" in (await shell(sandbox, "echo x > /planted")).output
        assert await sandbox.drift() == []


async def test_sandboxes_share_no_files(site, sandbox):
    await shell(sandbox, "echo mine > note")
    async with site.open() as other:
        assert (await shell(other, "cat note")).outcome == "error"


async def test_secrets_reach_the_code_but_not_its_output_or_the_back_ends_record(site):
    async with site.open(secrets={"TOKEN": "s3cret-value"}) as sandbox:
        result = await shell(sandbox, "echo $TOKEN > copy; cat copy")
        assert result.output == "[masked TOKEN]\n"
        assert await sandbox.read_archive(files_in) == {"copy": b"s3cret-value\n"}
        (remnant,) = await site.remnants()
        assert "s3cret" not in await remnant.describe()


@pytest.mark.parametrize("how", ["timeout", "interrupted", "cancelled"])
async def test_a_block_can_be_ended_and_the_sandbox_goes_on(sandbox, how):
    block = await Running.start(sandbox, SLEEPER, "sh")
    assert "block" in {process.role for process in await sandbox.processes()}
    assert not (await sandbox.quiet()).still
    if how == "cancelled":
        block.task.cancel()
        await asyncio.wait([block.task])
    else:
        result = await (block.time_out() if how == "timeout" else interrupted(sandbox, block))
        assert (result.outcome, result.output) == (how, "ready\n")
    assert await commands(sandbox) == []
    assert (await shell(sandbox, "echo again")).output == "again\n"


async def interrupted(sandbox, block):
    assert sandbox.interrupt()
    return await block.task


async def test_a_signal_reaches_a_blocks_process(sandbox):
    block = await Running.start(sandbox, SLEEPER, "sh")
    main = min(process.pid for process in await sandbox.processes() if process.role == "block")
    await sandbox.signal(main, "KILL")
    assert (await block.task).exit_code == 137


async def test_files_go_in_and_come_out(sandbox):
    assert await sandbox.quiet() == (True, True)
    files = {"in.bin": bytes(range(256)) * 4096, "text": b"hello\n"}
    await sandbox.put_archive(tar_of(files))
    assert (await shell(sandbox, "cat text; echo more >> text")).output == "hello\n"
    assert await sandbox.read_archive(files_in) == {**files, "text": b"hello\nmore\n"}
    assert not (await sandbox.quiet()).empty


async def test_samples_come_by_themselves(sandbox):
    samples = []
    sandbox.on_sample = samples.append
    await sandbox.put_archive(tar_of({"file": b"x" * MIB}))
    await eventually(lambda: any(sample.memory and sample.disk >= MIB for sample in samples))


async def test_a_shell_runs_as_the_code_and_tells_its_status(sandbox):
    user = (await shell(sandbox, "echo left > note; id -u")).output
    opened, said = await sandbox.open_shell(None), {False: b"", True: b""}
    await opened.write(b"id -u; cat note; echo problem >&2; exit 7\n")
    while outputs := await opened.read():
        for data, is_error in outputs:
            said[is_error] += data
    assert said == {False: f"{user}left\n".encode(), True: b"problem\n"}
    assert await opened.exit_status() == 7


async def test_a_shell_ends_with_its_input(sandbox):
    opened = await sandbox.open_shell(None)
    await opened.end_input()
    assert (await opened.read(), await opened.exit_status()) == ([], 0)


async def test_a_shell_that_is_cut_off_claims_no_success(sandbox):
    opened = await sandbox.open_shell(None)
    opened.close()
    with pytest.raises(SandboxLost):
        await opened.exit_status()


async def test_the_network_relay_starts_beside_the_code(sandbox):
    gateway = Gateway(sandbox, ListPolicy(), {})
    await gateway.start()
    try:
        assert (await shell(sandbox, "echo $http_proxy")).output == "http://127.0.0.1:3128\n"
        assert await commands(sandbox) == []
    finally:
        await gateway.close()


async def test_pausing_works_or_is_refused_as_the_back_end_says(site, sandbox):
    await shell(sandbox, "echo kept > note")
    if "pause" not in site.backend.info.abilities:
        with pytest.raises(SandtowerError, match="cannot pause"):
            await sandbox.set_paused(True)
    else:
        await sandbox.set_paused(True)
        await sandbox.set_paused(True)
        with pytest.raises(Paused):
            await sandbox.open_shell(None)
        assert await sandbox.read_archive(files_in) == {"note": b"kept\n"}
        assert await sandbox.drift() == []
        await sandbox.set_paused(False)
    assert (await shell(sandbox, "cat note")).output == "kept\n"


async def test_resizing_works_or_is_refused_as_the_back_end_says(site, sandbox):
    able, wanted = "resize" in site.backend.info.abilities, SandboxSpec(memory=512 * MIB, pids=77)
    if able:
        await sandbox.update(wanted)
    else:
        with pytest.raises(SandtowerError, match="cannot change the limits"):
            await sandbox.update(wanted)
    found = {check.setting: check.found for check in sandbox.receipt.checks}
    assert (found["memory"], found["pids"]) == (("512M", "77") if able else ("1G", "128"))
    assert await sandbox.drift() == []


async def test_a_kernel_outlasts_its_cells_and_is_no_stray_process(site):
    async with site.open(kernel=True) as sandbox:
        kernels = []
        for _ in range(2):
            assert (await python(sandbox, "")).outcome == "ok"
            kernels.append(
                [(p.pid, p.role) for p in await sandbox.processes() if p.role != "sandtower"]
            )
        assert kernels[0] == kernels[1]
        assert [role for _, role in kernels[0]] == ["kernel"]
