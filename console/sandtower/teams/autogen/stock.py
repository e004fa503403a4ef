"""One Python block through AutoGen's stock Docker executor, for `probe --compare`.

    python -m sandtower.teams.autogen.stock IMAGE CONTAINER FOLDER CODE

It is a program because that executor finds its engine only through the process's environment.
The caller removes the container, which the executor itself would take ten seconds to stop.
"""

import asyncio
import sys

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor


async def run_block(image: str, container: str, folder: str, code: str) -> int:
    executor = DockerCommandLineCodeExecutor(
        image, container, work_dir=folder, stop_container=False
    )
    await executor.start()
    result = await executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())
    print(result.output)
    return result.exit_code


if __name__ == "__main__":
    sys.exit(asyncio.run(run_block(*sys.argv[1:])))
