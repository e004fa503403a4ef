"""Getting llama.cpp's server and a model. Both are kept in the cache for the next run."""

import asyncio
import sys
from pathlib import Path

import platformdirs

CACHE = platformdirs.user_cache_path("sandtower-check-model")
SERVER_BUILD = "9222"


def server() -> Path:
    """conda-forge's build. Installing it takes no conda."""
    import rattler

    prefix = CACHE / f"llama.cpp-{SERVER_BUILD}"
    if not (ready := prefix / "ready").exists():
        print(f"Installing llama.cpp {SERVER_BUILD} from conda-forge", file=sys.stderr)

        async def install() -> None:
            machine = rattler.VirtualPackage.detect()
            wanted = [f"llama.cpp =={SERVER_BUILD} cpu*"]
            packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
            await rattler.install(packages, prefix, show_progress=False)

        asyncio.run(install())
        ready.touch()
    return prefix / "bin" / "llama-server"


def model(name: str) -> Path:
    """`name` is that of a SmolLM2 model on the Hugging Face Hub."""
    from huggingface_hub import snapshot_download

    from benchmarks.real_model.convert import convert

    target = CACHE / f"{name.rpartition('/')[2]}.gguf"
    if not target.exists():
        print(f"Downloading and converting {name}", file=sys.stderr)
        files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        folder = Path(snapshot_download(name, allow_patterns=files))
        CACHE.mkdir(parents=True, exist_ok=True)
        convert(folder, partial := target.with_suffix(".partial"))
        partial.replace(target)
    return target
