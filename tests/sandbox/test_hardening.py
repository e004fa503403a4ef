"""The defaults as code sees them, and what happens when the engine does not apply one."""

import copy
import json

import pytest

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Limits, Mount, SandboxSpec
from sandtower.core.units import MIB
from sandtower.sandbox.backends.docker import hardening, optins
from sandtower.sandbox.backends.docker.engine import _describe
from sandtower.sandbox.mounts import check_mount
from sandtower.sandbox.owner import Owner
from tests.support.sandboxes import Running, python, shell

LOOK_AROUND = """
    import json, os, socket

    def own(*names):
        paths = ("/sys/fs/cgroup/" + name for name in names)
        return open(next(filter(os.path.exists, paths))).read().split()[0]

    def disk(path):
        found = os.statvfs(path)
        return [found.f_blocks * found.f_frsize >> 20, found.f_files]

    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    mounts = [line.split()[1] for line in open("/proc/self/mounts")]
    print(json.dumps({
        "user": os.getuid(),
        "root group": 0 in os.getgroups(),
        "status": [status[n].strip() for n in ("CapEff", "CapBnd", "NoNewPrivs", "Seccomp")],
        "routes": open("/proc/net/route").readlines()[1:],
        "root": os.statvfs("/").f_flag & os.ST_RDONLY,
        "writable": sorted(m for m in mounts if os.path.isdir(m) and os.access(m, os.W_OK)),
        "memory": own("memory.max", "memory/memory.limit_in_bytes"),
        "quota": own("cpu.max", "cpu/cpu.cfs_quota_us"),
        "pids": own("pids.max", "pids/pids.max"),
        "disks": [disk(path) for path in ("/workspace", "/tmp", "/dev/shm")],
        "shmall": open("/proc/sys/kernel/shmall").read().strip(),
        "threads": os.environ["OPENBLAS_NUM_THREADS"],
        "folder": os.getcwd(),
    }))
"""


async def test_every_default_holds_inside(yard, sandbox):
    assert json.loads((await python(sandbox, LOOK_AROUND)).output) == {
        "user": 10001,
        "root group": False,
        "status": ["0" * 16, "0" * 16, "1", "2"],
        "routes": [],
        "root": 1,
        "writable": ["/dev/mqueue", "/dev/shm", "/tmp", "/workspace"],
        "memory": "1073741824",
        "quota": "100000",
        "pids": "128",
        "disks": [[512, 100_002], [128, 32_768], [64, 16_384]],
        "shmall": "16384",
        "threads": "1",
        "folder": "/workspace",
    }
    assert all(check.ok for check in sandbox.receipt.checks if check.setting != "swap")
    inspected = yard.engine.api.inspect_container(sandbox.name)
    volume = yard.engine.api.inspect_volume(inspected["Mounts"][0]["Name"])
    owner = Owner.from_labels(volume["Labels"])
    assert owner.check()[0] == "owned"
    labels = owner.labels(yard.task).items()
    assert labels <= inspected["Config"]["Labels"].items()
    assert labels <= volume["Labels"].items()
    assert inspected["HostConfig"]["LogConfig"]["Type"] == "none"
    assert sandbox.receipt.digest == inspected["Image"]
    script = await shell(sandbox, "echo 'echo ran' > ~/s; chmod +x /tmp/s; /tmp/s")
    assert script.output == "ran\n"


async def test_one_task_sees_nothing_of_another(yard):
    first, second = await yard.start(), await yard.start()
    await shell(first, "echo a | tee mine /tmp/mine /dev/shm/mine; sleep 4321 &")
    look = "ls -A /workspace /tmp /dev/shm; cat /proc/[0-9]*/cmdline | tr '\\0' ' '"
    assert (await shell(first, look)).output.count("mine") == 3
    assert "sleep 4321" in (await shell(first, look)).output
    seen = (await shell(second, look)).output
    assert "mine" not in seen
    assert "sleep 4321" not in seen


async def test_nothing_comes_from_the_host_or_dockers_client_config(yard, tmp_path, monkeypatch):
    proxies = {"default": {"httpProxy": "http://me:from-host@proxy.example.com"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("HOST_VARIABLE", "from-host")
    async with yard.reconnect(DOCKER_HOST=yard.backend.target.address) as backend:
        sandbox = await yard.start(backend=backend)
        seen = (await shell(sandbox, "env")).output
        await sandbox.close()
    assert "HOME=/tmp" in seen
    assert "from-host" not in seen


async def test_secrets_reach_the_code_and_nothing_else(yard):
    sandbox = await yard.start(env=("TOKEN",), options={"secrets": {"TOKEN": "s3cret-value"}})
    block = await Running.start(
        sandbox,
        """
        import os, subprocess, sys, time
        token = os.environ["TOKEN"]
        for letter in token:
            print(end=letter)
            time.sleep(0.01)
        subprocess.Popen(["sh", "-c", "sleep 100; :", token])
        print("", len(token), "ready"); time.sleep(100)  # s3cret-value
        """,
    )
    processes, api = await sandbox.processes(), yard.engine.api
    inspected = api.inspect_container(sandbox.name)
    stored = [inspected, *map(api.exec_inspect, inspected["ExecIDs"])]
    result = await block.time_out()
    assert "".join(block.pieces) == result.output == "[masked TOKEN] 12 ready\n"
    assert any(process.command.endswith("[masked TOKEN]") for process in processes)
    assert result.stacks[0].frames[0].source.endswith("# [masked TOKEN]")
    assert "s3cret" not in repr([processes, stored, result])


async def test_an_image_cannot_weaken_the_sandbox_and_needs_only_sh_and_python(yard):
    dockerfile = """
        USER 0
        RUN mkdir -m 777 /store && mkdir -p /workspace && echo x > /workspace/planted \\
            && ln -s "$(command -v python)" /opt/python && rm /bin/bash /bin/cat /bin/sleep
        ENV PATH=/opt
        ENTRYPOINT ["/bin/false"]
        CMD ["ignored"]
        VOLUME /store /tmp /workspace
        HEALTHCHECK --interval=1s CMD exit 1
        WORKDIR /store
    """
    with yard.derive(dockerfile) as image:
        sandbox = await yard.start(image=image)
        result = await shell(sandbox, "python -c 'import os; print(os.getuid(), os.listdir())'")
        refused = await shell(sandbox, "echo x > /store/x")
        looping = await Running.start(sandbox, "echo ready; while :; do :; done", "sh")
        assert (await looping.time_out()).outcome == "timeout"
        inspected = yard.engine.api.inspect_container(sandbox.name)
        await sandbox.close()
    assert result.output == "10001 []\n"
    assert "Read-only file system" in refused.output
    assert "Health" not in inspected["State"]
    assert [mount["Destination"] for mount in inspected["Mounts"]] == ["/workspace"]


async def test_an_image_with_no_python_is_explained(yard):
    with yard.derive("ENV PATH=/nowhere") as image, pytest.raises(SandtowerError, match="`python`"):
        await yard.start(image=image)
    assert yard.remains() == []


async def test_each_setting_that_was_not_applied_is_named(yard, monkeypatch):
    honest = hardening.container_config

    def careless(*arguments):
        config = honest(*arguments)
        weaker = {"CapDrop": [], "SecurityOpt": [], "ReadonlyRootfs": False, "NanoCpus": 0}
        config["HostConfig"] |= {**weaker, "PidsLimit": 500, "Memory": 0, "MemorySwap": 0}
        return config

    monkeypatch.setattr(hardening, "container_config", careless)
    with pytest.raises(SandtowerError) as caught:
        await yard.start()
    assert caught.value.code == "hardening"
    for words in (
        "capabilities is not all dropped",
        "no-new-privileges is off",
        "root file system is writable",
        "memory is unlimited, not 1G",
        "cpus is unlimited",
        "pids is 500, not 128",
    ):
        assert words in str(caught.value)
    assert yard.remains() == []


@pytest.mark.parametrize(
    ("profile", "api", "asked"),
    [("unconfined", "1.42", True), ("unconfined", "1.41", False), ("/own.json", "1.42", False)],
)
def test_an_unconfined_engine_is_asked_for_its_builtin_seccomp(engine, profile, api, asked):
    other = copy.copy(engine)
    found = engine.api.info() | {"SecurityOptions": [f"name=seccomp,profile={profile}"]}
    other.info = _describe(engine.address, found, api)
    config = hardening.container_config(other, SandboxSpec(), "image", {}, {}, Limits())
    assert ("seccomp=builtin" in config["HostConfig"]["SecurityOpt"]) == asked


async def test_mounts_are_read_only_unless_asked(yard, tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o777)
    (tmp_path / "in/data").write_text("rows")
    mounts = (
        Mount(source=str(tmp_path / "in"), target="/data/in"),
        Mount(source=str(tmp_path / "out"), target="/data/out/", writable=True),
    )
    sandbox = await yard.start(mounts=mounts)
    result = await shell(sandbox, "cp /data/in/data /data/out/copy; touch /data/in/new")
    assert "Read-only file system" in result.output
    assert (tmp_path / "out/copy").read_text() == "rows"
    [shown] = [check.found for check in sandbox.receipt.checks if check.setting == "mounts"]
    assert shown == f"{tmp_path}/in:/data/in:ro, {tmp_path}/out:/data/out:rw"


async def test_what_the_engine_cannot_give_is_refused_and_leaves_nothing(yard, tmp_path):
    missing = Mount(source=str(tmp_path / "missing"), target="/data")
    for spec, words in (
        ({"runtime": "absent"}, "no runtime 'absent'"),
        ({"cpus": yard.engine.info.cpus + 1}, f"has {yard.engine.info.cpus} CPUs"),
        ({"pids": 0}, "must be above 0"),
        ({"mounts": (missing,)}, "no such path"),
        ({"gpus": "device=no-such-gpu"}, "cannot give the sandbox a GPU"),
        ({"memory": MIB}, "--memory 1m"),
    ):
        with pytest.raises(SandtowerError, match=words):
            await yard.start(**spec)
        assert yard.remains() == []
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize("source", ["/var/run/docker.sock", "/run", "/var//run/", "/"])
def test_the_engines_socket_is_never_mounted(backend, source):
    with pytest.raises(UsageError, match="root folder" if source == "/" else "engine's socket"):
        check_mount(Mount(source=source, target="/data"), backend.target)


@pytest.mark.parametrize("target", ["/", "/tmp", "/workspace/x", "/run", "/data/../proc"])
def test_a_mount_cannot_cover_what_the_sandbox_needs(backend, tmp_path, target):
    with pytest.raises(UsageError, match="sandbox needs"):
        check_mount(Mount(source=str(tmp_path), target=target), backend.target)


def test_gpus_become_device_requests():
    gpu = {"Capabilities": [["gpu"]]}
    assert optins.gpu_requests("all") == [{**gpu, "Count": -1}]
    assert optins.gpu_requests("2") == [{**gpu, "Count": 2}]
    assert optins.gpu_requests('"device=0,1"') == [{**gpu, "DeviceIDs": ["0", "1"]}]
    for bad in ("lots", "0", "device=", ""):
        with pytest.raises(UsageError, match="does not name GPUs"):
            optins.gpu_requests(bad)
