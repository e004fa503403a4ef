"""The images that every node has from the start.

They are unpacked once, into a store in the cache. A node gets a copy of that store's two small
databases and links to its layers, so it has the large sandbox image without importing it.
"""

import contextlib
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import docker

from sandtower.sandbox.images.recipe import own_recipe
from tools.cluster.programs import CACHE, ENVIRONMENT, ClusterError, cache_lock, program
from tools.engines.namespaced import command_in

PAUSE_IMAGE = "localhost/pause:1"
_DATABASES = [
    "io.containerd.metadata.v1.bolt/meta.db",
    "io.containerd.snapshotter.v1.overlayfs/metadata.db",
]
_LAYERS = [
    "io.containerd.content.v1.content/blobs/sha256",
    "io.containerd.snapshotter.v1.overlayfs/snapshots",
]
_IMPORT_CONFIG = """
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""
_IMPORT = """
mount -t tmpfs tmpfs /run
"$0/containerd" --config import.toml --root "$PWD" --log-level error &
for archive in pause.tar -; do "$0/ctr" --namespace k8s.io images import "$archive"; done
kill $!
wait
"""


def image_store() -> Path:
    tag = own_recipe().tag
    try:
        with contextlib.closing(docker.from_env(timeout=None)) as engine:
            identity = engine.images.get(tag).id.removeprefix("sha256:")[:12]
            store = CACHE / f"{tag.replace(':', '-')}-{identity}"
            with cache_lock("images"):
                if not (ready := store / "ready").exists():
                    print(f"Unpacking {tag} for the nodes", flush=True)
                    _fill(store, engine.api, tag)
                    ready.touch()
    except docker.errors.DockerException as error:
        raise ClusterError(f"Cannot get {tag} from Docker. Run `make image`. {error}") from None
    return store


def share_store(store: Path, root: Path) -> None:
    """Makes `root` the folder of a containerd that has the store's images."""
    for name in _LAYERS:
        (root / name).mkdir(parents=True)
        for layer in (store / name).iterdir():
            (root / name / layer.name).symlink_to(layer)
    for name in _DATABASES:
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(store / name, root / name)


def _fill(store: Path, engine: docker.APIClient, tag: str) -> None:
    shutil.rmtree(store, ignore_errors=True)
    store.mkdir()
    (store / "import.toml").write_text(_IMPORT_CONFIG)
    (store / "pause.tar").write_bytes(_pause_image(engine.inspect_image(tag)["Architecture"]))
    command = [*command_in(None, _IMPORT, "--net"), program("ctr").parent]
    log = store / "import.log"
    with (
        log.open("w") as output,
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(
            command, cwd=store, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=output, stderr=output
        ) as importer,
    ):
        for chunk in engine.get_image(tag):
            importer.stdin.write(chunk)
    if importer.wait():
        raise ClusterError(f"Cannot unpack {tag}:\n{log.read_text()[-2000:]}")


def _pause_image(architecture: str) -> bytes:
    """A pod's first process. Debian's catatonit is static, and reaps orphans."""
    layer = _tar({"pause": program("catatonit").read_bytes()})
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Entrypoint": ["/pause", "-P"], "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"RepoTags": [PAUSE_IMAGE], "Config": "config", "Layers": ["layer"]}]
    texts = {"config": json.dumps(config), "manifest.json": json.dumps(manifest)}
    return _tar({"layer": layer} | {name: text.encode() for name, text in texts.items()})


def _tar(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
