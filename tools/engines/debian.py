"""Debian's packages, unpacked into a folder. Nothing is installed, and apt's state is untouched."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from sandtower.sandbox.backends.docker.image.bootstrap import choose_source

CACHE = Path(__file__).parents[2] / ".engines_cache"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str | None:
    """The Debian mirror among this machine's apt sources."""
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(LABEL)"]
    listed = _output(*command) + _output(*command, "--no-release-info")
    return choose_source(listed.splitlines()).mirror


def unpack(suite: str, packages: list[str], cache: Path = CACHE) -> Path:
    """A root folder that holds the packages and all they depend on. It is kept for later runs."""
    key = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:8]
    root = cache / f"{suite}-{key}"
    if not root.exists():
        print(f"Fetching packages of Debian {suite}", flush=True)
        cache.mkdir(mode=0o700, exist_ok=True)  # some of the programs are setuid
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            work = Path(folder)
            _extract(_download(suite, packages, work), work / "root")
            (work / "root").rename(root)
    return root


def _download(suite: str, packages: list[str], work: Path) -> list[Path]:
    for folder in ("lists/partial", "archives/partial", "sources.list.d"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    (work / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror()} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "sources.list.d",
        "Dir::State": work,
        "Dir::State::Status": work / "status",
        "Dir::Cache": work,
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        "Acquire::Languages": "none",
        "Acquire::Retries": "3",
        "APT::Sandbox::User": "root",
    }
    lines = [f'{name} "{value}";' for name, value in settings.items()]
    # The machine's hooks would refresh the machine's own caches.
    lines += ["#clear APT::Update::Post-Invoke;", "#clear APT::Update::Post-Invoke-Success;"]
    (work / "apt.conf").write_text("\n".join(lines))
    apt = ["apt-get", "-qq", "--config-file", work / "apt.conf"]
    _output(*apt, "update", "--error-on=any")
    _output(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    return sorted((work / "archives").glob("*.deb"))


def _extract(archives: list[Path], root: Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    each = 'dpkg-deb --fsys-tarfile "$1" | tar --extract --keep-directory-symlink -C "$0"'
    for archive in archives:
        _output("bash", "-o", "pipefail", "-c", each, root, archive)


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
