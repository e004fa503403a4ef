"""What the model is told about its work and its sandbox."""

from collections.abc import Iterator, Sequence

from sandtower.core.readings import FileInfo, Image
from sandtower.core.spec import NetworkSpec, TaskSpec
from sandtower.core.tools import ToolSchema
from sandtower.core.units import format_duration, format_size
from sandtower.sandbox.api import WORKSPACE
from sandtower.teams.api import Brief
from sandtower.teams.file_names import HOW_TO_WRITE, is_odd, spelled
from sandtower.workspace.clutter import GIT_FOLDER, clutter_among, is_in_git_folder

_MOST_INPUTS = 50
_MOST_PACKAGES = 80
_MOST_REPOSITORIES = 10
_MOST_TOOLS = 50

# Named first, and even where another package depends on them.
_WELL_KNOWN = frozenset(
    """
    beautifulsoup4 datasets duckdb httpx ipython jax jinja2 keras lightgbm lxml matplotlib networkx
    nltk numba numpy openpyxl pandas pillow pip plotly polars pyarrow pydantic pytest pyyaml
    requests scikit-learn scipy seaborn shapely spacy sqlalchemy statsmodels sympy tabulate
    tensorflow torch tqdm transformers xarray xgboost
    """.split()  # noqa: SIM905
)

_HOW_TO_RUN_CODE = """\
To run code, put it in a fenced block labelled python or sh, and end your reply. You then get its \
output, so print what you need to see. Never guess a result. Blocks run in order until one fails{} \
plt.show() saves the chart as a PNG that the operator sees. \
An operator may edit or deny a block. Label every fence; use text for one that is not to be run."""

_IN_PROCESSES = """\
, each in a new process: files and background processes last from block to block, variables do \
not."""

_IN_A_KERNEL = """\
. The python blocks share one IPython session: variables and imports last from block to block, so \
load data once. A block's last expression is shown, and magics and ! commands work. Each sh block \
is a separate process. Files and background processes last too."""

HOW_TO_ANSWER = """\
When you have the result, reply with the final answer and no python or sh block. That ends the \
task."""


def how_to_run_code(spec: TaskSpec) -> str:
    return _HOW_TO_RUN_CODE.format(_IN_A_KERNEL if spec.sandbox.kernel else _IN_PROCESSES)


def describe_sandbox(brief: Brief, spec: TaskSpec) -> str:
    return "\n".join(["The sandbox:", *(f"- {fact}" for fact in _facts(brief, spec))])


def _facts(brief: Brief, spec: TaskSpec) -> Iterator[str]:
    sandbox, budget = spec.sandbox, spec.budget
    yield f"The working folder is {WORKSPACE}. Files that you leave there are the task's results."
    yield from _inputs(brief.inputs)
    for mount in sandbox.mounts:
        yield f"{mount.target} is mounted {'writable' if mount.writable else 'read-only'}."
    for folder in brief.folders:
        yield f"{folder} is mounted read-only."
    yield f"Python {brief.image.python}. Installed packages: {_packages(brief.image)}."
    if sandbox.env:
        yield f"Environment variables set for you: {', '.join(sandbox.env)}."
    if sandbox.gpus:
        yield f"GPUs: {sandbox.gpus}."
    yield (
        f"Limits: {format_size(sandbox.memory)} of memory, {sandbox.cpus:g} CPU, "
        f"{sandbox.pids} processes, {format_size(sandbox.workspace)} of files, "
        f"{format_duration(budget.block_timeout)} for a block, {budget.max_turns} turns. "
        f"You see at most {format_size(spec.limits.model_output)} of a block's output."
    )
    yield f"You are not root, and there is no display. Write to {WORKSPACE} and /tmp."
    yield describe_network(spec.network)
    if brief.tools:
        yield _tools(brief.tools, spec)


def _packages(image: Image) -> str:
    known, others = [], []
    for package in image.packages:
        if package.partition(" ")[0].lower().replace("_", "-") in _WELL_KNOWN:
            known.append(package)
        elif package not in image.dependencies:
            others.append(package)
    named = [*known, *others]
    rest = ", and what they depend on" if len(named) < len(image.packages) else ""
    return _some(named[:_MOST_PACKAGES], len(named)) + rest


def _inputs(inputs: Sequence[FileInfo]) -> Iterator[str]:
    clutter = clutter_among([file.path for file in inputs])
    files = [file for file in inputs if file.kind != "folder" and not is_in_git_folder(file.path)]
    own = [file for file in files if file.path not in clutter] or files
    # The shallowest first, so that one large folder does not crowd out the rest.
    own = sorted(own, key=lambda file: file.path.count("/"))
    shown = own[:_MOST_INPUTS]
    names = [f"{spelled(file.path)} ({format_size(file.size)})" for file in shown]
    unlisted = " Caches and environments are not listed." if len(own) < len(files) else ""
    yield f"Input files: {_some(names, len(own))}.{unlisted}"
    if any(is_odd(file.path) for file in shown):
        yield HOW_TO_WRITE
    if any(is_odd(file.path) for file in own[_MOST_INPUTS:]):
        yield (
            "Some names that are not listed cannot be retyped as they look. Open files by the "
            "paths that glob or os.listdir gives; ascii(name) shows a name's exact spelling."
        )
    head = f"/{GIT_FOLDER}/HEAD"
    folders = [file.path.removesuffix(head) for file in inputs if file.path.endswith(head)]
    if repositories := [spelled(folder) for folder in folders if folder not in clutter]:
        what = "is a git repository" if len(repositories) == 1 else "are git repositories"
        yield f"{_some(repositories[:_MOST_REPOSITORIES], len(repositories))} {what}."


def _some(shown: list[str], total: int) -> str:
    more = f", and {total - len(shown):,} more" if total > len(shown) else ""
    return ", ".join(shown) + more if total else "none"


def _tools(tools: Sequence[ToolSchema], spec: TaskSpec) -> str:
    names = [tool["name"] for tool in tools]
    return (
        "Python code can call these tools as functions of the module host_tools: "
        f"{_some(names[:_MOST_TOOLS], len(names))}. Use that for many calls or large results: "
        f"`import host_tools`, then loop in one block, with up to {spec.limits.tool_calls:,} "
        "calls. help(function) shows its parameters. It returns the tool's value or text, or "
        "raises host_tools.ToolDenied or host_tools.ToolFailed. Each call may need approval, and "
        "its time does not count against the block."
    )


def describe_network(network: NetworkSpec) -> str:
    if network.mode == "none":
        return "There is no network, so nothing can be downloaded or installed."
    others = "need the operator's approval" if network.mode == "ask" else "are refused"
    return (
        "The network is reached only through the proxy in HTTP_PROXY and HTTPS_PROXY, which pip, "
        f"urllib and requests use. Allowed hosts: {', '.join(network.allow) or 'none'}. "
        f"Others {others}."
    )
