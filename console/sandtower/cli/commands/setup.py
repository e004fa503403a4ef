"""Checking and preparing this machine. None of these commands starts a supervisor."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from sandtower.cli import output
from sandtower.cli.backend import run_tidily
from sandtower.cli.completion import Shell, completion_script
from sandtower.cli.flags import NO_ENDPOINT_FLAGS, EndpointFlags, Text, Texts
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.table import show_table
from sandtower.core.readings import Image
from sandtower.sandbox.plugins import open_backend
from sandtower.settings.resolve import explain, plan_tasks

Profile = Annotated[Text, Parameter(metavar="NAME", help="With this profile from config.toml.")]

image = App(name="image", help="Build the sandbox image.")


def config(*, profile: Profile = None, call: Invocation = PLAIN) -> None:
    """Show each setting, and where its value came from."""
    settings = explain(call.home, os.environ, profile)
    if call.json:
        output.show_json([setting.model_dump(mode="json") for setting in settings])
        return
    show_table(("SETTING", "VALUE", "FROM"), [(s.key, s.value, s.source) for s in settings])
    missing = "" if call.home.config.exists() else ", which does not exist yet"
    output.note(f"\nThe settings file is {call.home.config}{missing}.")


def doctor(
    *,
    call_model: Annotated[bool, Parameter(name="--call")] = False,
    profile: Profile = None,
    flags: EndpointFlags = NO_ENDPOINT_FLAGS,
    call: Invocation = PLAIN,
) -> int:
    """Check the engine, the image, the model settings and the home. Exits with 1 on a failure.

    Parameters
    ----------
    call_model
        Make one tiny real call to the model.
    """
    call.require_writable()
    from sandtower.checks.doctor import examine

    given = flags.given() | ({} if profile is None else {"profile": profile})
    findings = run_tidily(examine(call.home, os.environ, given, call=call_model))
    if call.json:
        output.show_json([finding.model_dump(mode="json") for finding in findings])
    else:
        rows = [
            (f.status, f.check, f.detail + (f"\nFix: {f.fix}" if f.fix else "")) for f in findings
        ]
        show_table(("", "CHECK", "FOUND"), rows)
    return int(any(finding.status == "fail" for finding in findings))


def probe(
    *,
    compare: bool = False,
    profile: Profile = None,
    image: Annotated[Text, Parameter(metavar="IMAGE")] = None,
    runtime: Annotated[Text, Parameter(metavar="NAME")] = None,
    call: Invocation = PLAIN,
) -> int:
    """Look at a sandbox from inside, and print a scorecard. Exits with 1 if a check fails.

    Parameters
    ----------
    compare
        Put AutoGen's default executor beside it.
    image
        Probe this image.
    runtime
        Probe under this container runtime, such as runsc.
    """
    call.require_writable()
    from sandtower.checks.probe import probe as look_inside

    given = {"profile": profile, "image": image, "runtime": runtime}
    flags = {key: value for key, value in given.items() if value is not None}
    plan = plan_tasks(call.home, os.environ, Path.cwd(), prompts=["probe"], flags=flags)
    rows = run_tidily(
        look_inside(call.home, os.environ, plan.specs[0].sandbox, compare, output.note)
    )
    if call.json:
        output.show_json([row.model_dump(mode="json") for row in rows])
    else:
        header = ("CHECK", "SANDTOWER", "AUTOGEN'S DEFAULT")[: 3 if compare else 2]
        cells = [(r.check, _score(r.ok, r.sandtower), _score(r.stock_ok, r.stock)) for r in rows]
        show_table(header, [row[: len(header)] for row in cells])
    return int(any(row.ok is False for row in rows))


def _score(ok: bool | None, found: str | None) -> str:
    return f"{'n/a' if ok is None else 'ok' if ok else 'FAIL':4} {found or ''}"


@image.command
def build(
    *,
    package: Annotated[Texts, Parameter(metavar="REQUIREMENT")] = None,
    rebuild: bool = False,
    call: Invocation = PLAIN,
) -> None:
    """Build the sandbox image, unless the engine has it already.

    Parameters
    ----------
    package
        A Python package to add, such as `scipy==1.14.1`. Repeatable.
    rebuild
        Build it again, even so.
    """
    call.require_writable()

    async def make() -> Image:
        async with open_backend(os.environ, call.home.cache) as backend:
            return await backend.build_image(package or (), rebuild, output.note)

    call.home.create()
    built = run_tidily(make())
    if call.json:
        output.show_json(built.model_dump(mode="json"))
        return
    output.show(built.reference)
    if package:
        output.note(f"Use it with --image {built.reference}, or as `image` in config.toml.")


def completion(shell: Annotated[Shell, Parameter(help="Your shell.")], /) -> None:
    """Print a shell completion script.

    For example, in ~/.bashrc: `source <(sandtower completion bash)`
    """
    output.show_document(completion_script(shell))
