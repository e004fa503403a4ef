"""Git, make, patch and pytest at work on an input repository."""

import pytest

from sandtower.workspace.store import Store
from tests.support.archives import plant
from tests.support.sandboxes import shell
from tests.workspace.test_repositories import git

PROJECT = {
    "add.py": b"def add(a, b):\n    return a - b\n",
    "test_add.py": b"from add import add\ndef test_add():\n    assert add(1, 2) == 3\n",
    "Makefile": b"test:\n\t@pytest -q -p no:cacheprovider\n",
}


async def output(sandbox, source):
    result = await shell(sandbox, f"set -e; cd repo\n{source}")
    assert result.exit_code == 0, result.output
    return result.output


async def typed(sandbox, line):
    """What the operator's shell shows, on a terminal, for a line that must not wait for a key."""
    operator = await sandbox.open_shell("xterm")
    await operator.write(f"{line}; exit\n".encode())
    shown = b""
    while pieces := await operator.read():
        shown += b"".join(piece.data for piece in pieces)
    assert await operator.exit_status() == 0, shown
    return shown.decode()


@pytest.mark.needs("git")
async def test_a_repository_is_worked_on_from_block_to_block(sandbox, home, tmp_path):
    folder = plant(tmp_path / "repo", PROJECT)
    (folder / "link").symlink_to("./add.py")
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "First")
    # Programs that the user's machine has, and a sandbox does not.
    for key in ("core.pager", "core.editor", "core.fsmonitor", "gpg.program"):
        git(folder, "config", key, "absent")
    git(folder, "config", "commit.gpgSign", "true")
    store = Store(home.store)
    await sandbox.put_archive(store.archive(store.store_inputs([str(folder)], 10**6, 999).snapshot))

    assert await output(sandbox, "git status --short; git log --format=%s") == "First\n"
    await output(sandbox, "sed -i s/-/+/ add.py; git diff >/tmp/fix; git stash")
    assert "1 passed" in await output(sandbox, "patch -p1 </tmp/fix; make test")
    await output(sandbox, "git checkout add.py; git stash pop; git add -A")
    await output(sandbox, "git commit -m Fix")
    shown = await typed(sandbox, "cd repo && git revert HEAD && git log --format='%s by %an'")
    assert "Fix by Sandbox" in shown
    last = "git config user.name Ann; git commit -q --allow-empty -m Last; git fsck --no-dangling"
    log = await output(sandbox, f"{last}; git status --short; git log --format='%an: %s'")
    assert log == 'Ann: Last\nSandbox: Revert "Fix"\nSandbox: Fix\nA: First\n'


def test_git_reads_a_repository_of_another_user(client, image):
    script = "git init -q /tmp/r; chown -R 1234 /tmp/r; git -C /tmp/r status -sb"
    options = {"user": "0", "network_mode": "none", "remove": True, "stderr": True}
    shown = client.containers.run(image.digest, ["sh", "-c", script], **options)
    assert shown == b"## No commits yet on main\n"
