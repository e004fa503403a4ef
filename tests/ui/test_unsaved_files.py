"""What the console shows of files that were not saved, and of the sandbox that is kept for them."""

from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from tests.support.endpoint import shell
from tests.support.operator import console


async def test_it_warns_of_them_and_gives_them_up_on_request(tower):
    hog = shell("echo 1 > result; truncate -s 1G hog")
    task = await tower.ended(await tower.start(hog, sandbox=SandboxSpec(workspace=32 * MIB)))
    async with console(tower.home) as operator:
        await operator.sees("kept for its files", "X discard")
        await operator.press("]", "]", "]")
        await operator.sees("Some files were not saved", "hog", "result")
        await operator.press("X")
        await operator.confirm(f"Discard {task.name}?")
        await operator.sees("Discarded the unsaved files", "gone")
    assert not (await tower.task(task.id)).kept
