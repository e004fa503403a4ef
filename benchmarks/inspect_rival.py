"""The same calls through Inspect AI, with its default settings. Prints how many samples failed."""

import sys
import tempfile

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.solver import generate, user_message


def main(url: str, samples: int, calls: int) -> None:
    steps = [step for _ in range(calls) for step in (user_message("Go on."), generate())]
    task = Task(dataset=[Sample(input="Work.") for _ in range(samples)], solver=steps)
    model = get_model("openai-api/local/small", base_url=url, api_key="none")
    with tempfile.TemporaryDirectory() as logs:
        [log] = eval(task, model=model, log_dir=logs, display="none", fail_on_error=False)
        print(samples - sum(sample.error is None for sample in log.samples or ()))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
