"""Checking and preparing this machine. Only `doctor --mend` may start a supervisor."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from sandtower.cli import output
from sandtower.cli.backend import run_with_cleanup
from sandtower.cli.flags import NO_ENDPOINT_FLAGS, EndpointFlags
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.table import VERDICTS, Row, show_table
from sandtower.core.errors import UsageError
from sandtower.core.findings import Finding
from sandtower.core.readings import Image
from sandtower.core.text import one_line, well_formed
from sandtower.sandbox.api import Publishing
from sandtower.sandbox.images.facts import split_destination
from sandtower.sandbox.plugins import BACKEND_VARIABLE, DEFAULT_BACKEND, open_backend
from sandtower.settings.backend import open_home_backend
from sandtower.settings.resolve import explain, plan_tasks

Profile = Annotated[
    str | None, Parameter(metavar="NAME", help="With this profile from config.toml.")
]

image = App(name="image", help="Build the sandbox image, and push it.")


def config(*, profile: Profile = None, call: Invocation = PLAIN) -> None:
    """Show each setting, and where its value came from."""
    settings = explain(call.home, os.environ, profile)
    if call.json:
        output.show_json(settings)
        return
    show_table(("SETTING", "VALUE", "FROM"), [(s.key, s.value, s.source) for s in settings])
    missing = "" if call.home.config.exists() else ", which does not exist yet"
    output.note(f"\nThe settings file is {call.home.config}{missing}.")


def doctor(
    *,
    call_model: Annotated[bool, Parameter(name="--call")] = False,
    mend: bool = False,
    mend_from: Annotated[list[Path] | None, Parameter(metavar="PATH")] = None,
    profile: Profile = None,
    flags: EndpointFlags = NO_ENDPOINT_FLAGS,
    call: Invocation = PLAIN,
) -> int:
    """Check the back end, the image, the settings and what is stored. Exits with 1 on a failure.

    Args:
        call_model: Make one tiny real call to the model.
        mend: First mend what can be mended of the journal and the snapshots.
        mend_from: Mend, and look for good copies of files here too, as in a backup. Repeatable.
    """
    call.require_writable()
    from sandtower.checks.doctor import examine
    from sandtower.checks.store import mend_store

    sources = [_source(path) for path in mend_from or ()]
    done = run_with_cleanup(mend_store(call.home, sources)) if mend or sources else []
    given = flags.given() | ({} if profile is None else {"profile": profile})
    findings = run_with_cleanup(examine(call.home, os.environ, given, call=call_model)) + done
    call.show_list(findings, ("", "CHECK", "FOUND"), _finding_row)
    return int(any(finding.status == "fail" for finding in findings))


def _source(path: Path) -> Path:
    name = str(path.absolute())
    if not os.access(name, os.R_OK) or well_formed(name) != name:
        raise UsageError(f"Cannot read {one_line(name)}. Give --mend-from a file or a folder.")
    return Path(name)


def _finding_row(finding: Finding) -> Row:
    fix = f"\nFix: {finding.fix}" if finding.fix else ""
    return (finding.status, finding.check, finding.detail + fix)


def probe(
    *,
    compare: bool = False,
    profile: Profile = None,
    image: Annotated[str | None, Parameter(metavar="IMAGE")] = None,
    runtime: Annotated[str | None, Parameter(metavar="NAME")] = None,
    call: Invocation = PLAIN,
) -> int:
    """Look at a sandbox from inside, and print a scorecard. Exits with 1 if a check fails.

    Args:
        compare: Put AutoGen's default executor beside it.
        image: Probe this image.
        runtime: Probe under this container runtime, such as runsc.
    """
    call.require_writable()
    from sandtower.checks.probe import ProbeRow
    from sandtower.checks.probe import probe as look_inside

    given = {"profile": profile, "image": image, "runtime": runtime, "mcp": ()}
    flags = {key: value for key, value in given.items() if value is not None}
    plan = plan_tasks(call.home, os.environ, Path.cwd(), prompts=["probe"], flags=flags)
    rows = run_with_cleanup(
        look_inside(call.home, os.environ, plan.specs[0].sandbox, compare, output.note)
    )
    header = ["CHECK", "SANDTOWER", "AUTOGEN'S DEFAULT"] if compare else ["CHECK", "SANDTOWER"]

    def cells(row: ProbeRow) -> Row:
        ours = [row.check, _score(row.ok, row.sandtower)]
        return [*ours, _score(row.stock_ok, row.stock)] if compare else ours

    call.show_list(rows, header, cells)
    return int(any(row.ok is False for row in rows))


def _score(ok: bool | None, found: str | None) -> str:
    return f"{VERDICTS[ok]:4} {found or ''}"


@image.command
def build(
    *,
    package: Annotated[list[str] | None, Parameter(metavar="REQUIREMENT")] = None,
    rebuild: bool = False,
    push: Annotated[str | None, Parameter(metavar="REF")] = None,
    call: Invocation = PLAIN,
) -> None:
    """Build the sandbox image, unless it is there already.

    Args:
        package: A Python package to add, such as `scipy==1.14.1`. Repeatable.
        rebuild: Build it again, even so.
        push: Build it with Docker, and push it to a registry, as a cluster needs. A name such as
            `registry.example.com/team/sandbox`, with no tag, gets the image's own.
    """
    call.require_writable()

    if push is not None:
        _publish(call, package or [], rebuild, push)
        return

    async def make() -> Image:
        async with open_home_backend(call.home) as backend:
            return await backend.build_image(package or (), rebuild, output.note)

    call.home.create()
    built = run_with_cleanup(make())
    call.show(built, built.reference)
    if package and not call.json:
        output.note(f"Use it with --image {built.reference}, or as `image` in config.toml.")


def _publish(call: Invocation, packages: list[str], rebuild: bool, reference: str) -> None:
    split_destination(reference)  # which refuses a bad name before the long build

    async def build_and_push() -> tuple[Image, str]:
        environ = {**os.environ, BACKEND_VARIABLE: DEFAULT_BACKEND}  # a cluster builds nothing
        async with open_backend(environ, call.home.cache) as backend:
            assert isinstance(backend, Publishing)
            built = await backend.build_image(packages, rebuild, output.note)
            return built, await backend.push_image(built, reference, output.note, os.environ)

    call.home.create()
    built, pushed = run_with_cleanup(build_and_push())
    call.show({**built.model_dump(mode="json"), "pushed": pushed}, pushed)
    if not call.json:
        output.note(
            f'Use it with image = "{pushed}" under [kubernetes] in config.toml, or with --image.'
        )
