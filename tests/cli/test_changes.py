import pytest

from tests.support.changes import build, commit, files_in, git, lines
from tests.support.endpoint import shell

FIX = """cd shop
sed -i 's/line 1$/new 1/' code.py
mv old.txt new.txt
printf '\\0\\1' > logo.png
printf 'caf\\351\\r\\n' > latin.txt
mkdir __pycache__; touch __pycache__/code.pyc run.log .git/planted ../notes.txt
"""
MADE = {"new.txt": b"text\n", "logo.png": b"\0\1", "latin.txt": b"caf\xe9\r\n"}


@pytest.mark.needs("git")
def test_a_fix_comes_home_after_the_host_has_gained_a_commit(shared, tmp_path):
    start = {".gitignore": b"*.log\n", "code.py": lines(), "old.txt": b"text\n"}
    shop = build(commit(tmp_path / "shop", start), {".env": b"secret"})
    git(tmp_path, "clone", "shop", "clone")
    run = (*shared.scripted(shell(FIX), "Done."), "--input", shop, "--approve", "auto")
    task, twin = (one["id"] for one in shared.json(*run, "--attempts", "2"))

    patch = shared.cli("diff", task, errors="surrogateescape")
    assert "ignored by git or in a virtual environment: shop/run.log" in patch.stderr
    assert "outside shop/: notes.txt" in patch.stderr
    exact = shared.json("diff", task)["patch"].encode(errors="surrogateescape")
    assert exact.replace(b"\r\n", b"\n") == patch.stdout.encode(errors="surrogateescape")
    git(tmp_path / "clone", "apply", given=exact)
    fixed = {".gitignore": b"*.log\n", "code.py": lines(1), **MADE}
    assert files_in(tmp_path / "clone") == fixed
    assert "Binary file: 2B" in shared.shown_on_terminal("diff", task)
    summary = "1 changed, 3 added, 1 renamed, +2 -1"
    assert shared.cli("diff", task, "--stat").stdout.endswith(f"{summary}\n")
    assert shared.cli("diff", task, twin).stdout.count(f"A       {summary}") == 2
    shared.cli("files", task, "--changed", "--to", tmp_path / "out")
    assert set(files_in(tmp_path / "out")) == {
        "notes.txt",
        *(f"shop/{n}" for n in [*MADE, "code.py"]),
    }

    build(shop, {"code.py": lines(2)})
    mine = files_in(shop, with_git=True)
    refused = shared.cli("apply", task, "--yes", status=1)
    assert "conflict in code.py: it has been changed here at line 3" in refused.stderr
    assert files_in(shop, with_git=True) == mine

    build(shop, {"code.py": lines(9)})
    git(shop, "commit", "-am", "Mine")
    build(shop, {"code.py": lines(6, 9)})
    mine = files_in(shop)
    assert "+new 1" in shared.cli("apply", task, "--dry-run", "--read-only").stdout
    assert "--read-only forbids" in shared.refused("apply", task, "--yes", "--read-only")
    shared.answering("n", "apply", task, status=1)
    assert shared.json("apply", task, "--branch", "fix", "--yes")["applied"]
    assert files_in(shop) == mine
    assert git(shop, "show", "fix:code.py") == lines(1, 9)
    assert git(shop, "log", "--format=%s", "fix^") == b"Mine\nWork\n"

    done = shared.answering("y", "apply", task)
    assert f"Applied to {shop}: 3 written, 1 merged, 1 deleted." in done.stderr
    assert files_in(shop) == {**fixed, "code.py": lines(1, 6, 9), ".env": b"secret"}
    assert not (shop / ".git/planted").exists()
    assert git(shop, "fsck", "--strict") == b""
    assert [entry["kind"] for entry in shared.json("audit", task)].count("apply") == 2
