"""Sandtower's sandbox in an AutoGen script of your own. It needs Docker, and no supervisor.

python examples/library.py
"""

import asyncio
import shutil
from pathlib import Path

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock

from sandtower import SandboxExecutor

TOTALS = """
import pandas as pd

sales = pd.read_csv("sales.csv")
totals = sales.groupby("region")["revenue"].sum().sort_values()
totals.to_csv("totals.csv")
print(totals.index[-1], totals.iloc[-1])
"""


async def main() -> None:
    async with SandboxExecutor(work_dir="results", timeout=30, memory="512m") as executor:
        shutil.copy(Path(__file__).with_name("sales.csv"), executor.work_dir)
        blocks = [CodeBlock(TOTALS, "python")]
        result = await executor.execute_code_blocks(blocks, CancellationToken())
    print(f"{result.outcome}: {result.output.strip()}")
    print("wrote", *(file.name for file in result.files))


if __name__ == "__main__":
    asyncio.run(main())
