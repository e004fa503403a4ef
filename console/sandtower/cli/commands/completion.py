"""Shell completion scripts: the argument parser's own, with its script for zsh finished."""

import re
from typing import Annotated, Literal

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.app import build_app

Shell = Literal["bash", "zsh", "fish"]

# Where an argument has no action, zsh shows its description and inserts no flag.
_NO_ACTION = re.compile(r"^( *'(?:\*|\d+):(?:[^:\\\n]|\\.)*)(' \\)$", re.MULTILINE)
# These stay text for the parser, so it does not know that they name files.
_TAKES_A_PATH = re.compile(r"(\]:(?:input|file|f|each|mount|team|tool))'")
# Runs the function when zsh loads the script from $fpath, and registers it when it is sourced.
_ENDING = """\
if [[ $funcstack[1] == _sandtower ]]; then
  _cyclopts_sandtower "$@"
else
  compdef _cyclopts_sandtower sandtower
fi
"""


def completion(shell: Annotated[Shell, Parameter(help="Your shell.")], /) -> None:
    """Print a shell completion script.

    For example, in ~/.bashrc: `source <(sandtower completion bash)`
    """
    output.show_document(completion_script(shell))


def completion_script(shell: Shell) -> str:
    script = build_app().generate_completion(shell=shell)
    if shell != "zsh":
        return script
    script = _NO_ACTION.sub(r"\1:()\2", script)
    return _TAKES_A_PATH.sub(r"\1:_files'", script) + _ENDING
