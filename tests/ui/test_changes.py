"""The Changes tab, applying from it, and attempts side by side."""

import subprocess

import pytest

from sandtower.core.readings import FileInfo
from sandtower.core.spec import Trial
from sandtower.core.text import has_hidden
from sandtower.ui.draw.line import plain
from sandtower.ui.draw.patch import PatchListing
from sandtower.ui.panes.files import children
from tests.support.endpoint import shell
from tests.support.operator import console


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "a.txt").write_text("one\n")
    (folder / "old.txt").write_text("gone\n")
    return folder


@pytest.fixture
async def operator(memory_tower, project):
    """At the changes of a task that made some in each of two turns."""
    turns = shell("echo two > project/a.txt"), shell("rm project/old.txt; echo new > project/b.txt")
    task = await memory_tower.start(*turns, "Done.", name="edit", inputs=(str(project),))
    await memory_tower.ended(task)
    async with console(memory_tower.home) as operator:
        await operator.press("d")
        await operator.sees("1 changed, 1 added, 1 deleted, +2 -2", "-one", "+two")
        yield operator


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("*.txt")}


async def test_files_and_single_turns(operator):
    await operator.press("G")
    await operator.sees("── project/old.txt ─", "-gone")
    await operator.press("t")
    await operator.sees("turn 1 of 3", "1 changed, +1 -1", "+two")
    await operator.press("t")
    await operator.sees("turn 2 of 3", "1 added, 1 deleted", "+new")
    await operator.press("t")
    await operator.sees("This turn changed no files.")
    await operator.press("t")
    await operator.sees("all turns", "1 changed, 1 added")
    await operator.press("<", "<")
    await operator.sees("turn 2 of 3", "+new")


async def test_a_conflict_changes_nothing_and_another_folder_takes_the_changes(
    operator, project, tmp_path
):
    (project / "a.txt").write_text("mine\n")
    copy = tmp_path / "copy"
    copy.mkdir()
    (copy / "a.txt").write_text("one\n")
    await operator.press("a")
    await operator.sees("Apply edit", "1 conflict", "✗ a.txt")
    await operator.press("enter")
    await operator.sees("Nothing was changed in", "✗ a.txt")
    await operator.press("escape")
    operator.hit(*str(copy), "enter")
    await operator.sees("Apply edit?")
    await operator.press("n")
    await operator.sees("^s review")
    assert contents(copy) == {"a.txt": "one\n"}
    await operator.press("enter")
    await operator.confirm("Apply edit?", "write         b.txt")
    await operator.sees("Applied to")
    assert contents(copy) == {"a.txt": "two\n", "b.txt": "new\n"}
    assert contents(project) == {"a.txt": "mine\n", "old.txt": "gone\n"}


@pytest.mark.needs("git")
async def test_a_new_branch_leaves_the_working_tree_alone(operator, project):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", project, *arguments], text=True)

    await operator.press("a")
    await operator.sees("Apply edit")
    operator.hit("tab", *"fix", "enter")
    await operator.until(lambda: "no git repository" in operator.app.screen.problem, "a refusal")
    git("init", "-q")
    git("config", "user.name", "Ada")
    git("config", "user.email", "ada@example.com")
    git("add", ".")
    git("commit", "-qm", "Begin")
    await operator.press("enter")
    await operator.confirm("To the new branch fix")
    await operator.sees("Applied to the new branch fix")
    assert git("show", "fix:a.txt") == "two\n"
    assert git("status", "--short") == ""


async def test_binary_hostile_and_long_files(memory_tower, memory, project):
    tower = memory_tower

    def write(exchange):
        (container,) = memory.containers.values()
        container.files["a[b]\x1b.txt"] = "[/x] \x1b[2J\u202e\n".encode()
        container.files["blob"] = bytes(3072)
        container.files["long.txt"] = "".join(f"line {n}\n" for n in range(50_000)).encode()
        exchange.reply(shell("true"))

    await tower.ended(await tower.start(shell("true"), write, "Done."))
    async with console(tower.home, (80, 24)) as operator:
        await operator.press("d")
        await operator.sees("a[b]<U+001B>.txt", "+[/x] <U+001B>[2J<U+202E>")
        assert not has_hidden(operator.screen)
        await operator.press("j")
        await operator.sees("added, binary, 3K")
        await operator.press("j")
        await operator.sees("+50,000", "+line 1 ")
        await operator.press("space")
        await operator.sees("+line 20 ")
        await operator.press("enter")
        await operator.sees("long.txt +50,000 -0")
        operator.hit("/", *"line 49998", "enter")
        await operator.sees("+line 49999")


async def test_attempts_stand_side_by_side_on_the_same_file(memory_tower, project):
    tower = memory_tower
    edits = [shell(f"echo a{n} > project/a.txt; echo b{n} > project/b.txt") for n in (1, 2, 3)]
    prompt = tower.endpoint.script("Edit.", edits, "Done.")
    trials = [Trial(question=1, attempt=1), Trial(question=1, attempt=2), None]
    specs = [tower.spec(prompt, name="edit", inputs=(str(project),), trial=t) for t in trials]
    for task in await tower.submit(*specs, parallel=1):
        await tower.ended(task)
    async with console(tower.home) as operator:
        await operator.press("V")
        await operator.sees("has no other attempts")
        await operator.press("j", "V")
        await operator.sees("+a1", "+a2")
        await operator.press("j", "tab", "P")
        await operator.sees("+b1", "+b2", "✓ passed ─╮")
        await operator.press("V")
        await operator.sees("echo a1", "echo a2")
        await operator.press("escape")
        await operator.sees("1 Tasks")

        await operator.press("4", "g", "space", "j", "space", "V")
        await operator.sees("+a3", "+a1")
        assert "+a2" not in operator.screen
        await operator.press("escape")
        await operator.sees("2 marked")


def test_carriage_returns_show_only_where_they_tell_lines_apart():
    def drawn(patch):
        listing = PatchListing.of(f"--- a/f\n+++ b/f\n@@ -1 +1 @@\n{patch}")
        rows = [listing[n].body for n in range(1, len(listing))]
        return [(plain(row), row[0].ink) for row in rows]

    assert drawn("--- a\r\n+++ b\r\n") == [("--- a", "removed"), ("+++ b", "added")]
    assert drawn("-a\r\n+a\n") == [("-a<U+000D>", "removed"), ("+a", "added")]


def test_a_repositorys_own_files_are_listed_before_git():
    paths = (".git/HEAD", "setup.py", "src/a.py", ".gitignore")
    files = [FileInfo(path=f"repo/{path}", size=1, kind="file") for path in paths]
    listed = [file.path.removeprefix("repo/") for file in children(files, "repo/")]
    assert listed == ["src", ".gitignore", "setup.py", ".git"]


async def test_the_form_skips_files_and_takes_ignored_ones_and_the_whole_workspace(
    memory_tower, project, tmp_path
):
    (project / ".git").mkdir()
    (project / ".gitignore").write_text("*.log\n")
    made = ("outside.txt", "project/b.txt", "project/c,d.txt", "project/run.log")
    code = "; ".join(f"echo x > {path}" for path in made)
    task = await memory_tower.start(shell(code), "Done.", inputs=(str(project),))
    await memory_tower.ended(task)
    async with console(memory_tower.home) as operator:
        await operator.press("d")
        await operator.sees("3 added")
        await operator.press("a")
        await operator.sees("(--skip)")
        operator.hit(*str(tmp_path / "out"), "tab", "tab", *"nothing", "enter")
        await operator.sees("cannot be skipped", "`d`")
        operator.hit("ctrl+u", *"c,d.txt", "tab", "y", "tab", "y", "enter")
        await operator.confirm("run.log", "outside.txt")
        await operator.sees("Applied to")
    written = {path.name for path in (tmp_path / "out").rglob("*.*")}
    assert written == {"outside.txt", "b.txt", "run.log"}
