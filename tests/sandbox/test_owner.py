import gc
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.owner import FOLDER_LABEL, HOST_LABEL, OWNER_LABEL, TASK_LABEL, Owner

CLAIMANT = """
import json, pathlib, sys
from sandtower.sandbox.owner import Owner
print(json.dumps(Owner.claim(pathlib.Path(sys.argv[1])).labels("t")), flush=True)
sys.stdin.read()
"""


def status(labels):
    return Owner.from_labels(labels).check()[0]


def test_another_process_owns_until_it_is_killed_and_its_lock_file_is_then_cleared(tmp_path):
    command = [sys.executable, "-c", CLAIMANT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        labels = json.loads(process.stdout.readline())
        Owner.claim(tmp_path).release()
        assert (labels[TASK_LABEL], status(labels)) == ("t", "owned")
        process.kill()
    assert status(labels) == "orphan"
    assert len(list(tmp_path.glob("*.lock"))) == 1

    Owner.claim(tmp_path).release()
    assert not list(tmp_path.glob("*.lock"))
    assert status(labels) == "orphan"


def test_a_lock_outlives_its_thread_and_its_owner_object(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        labels = pool.submit(lambda: Owner.claim(tmp_path / "a b\udcff").labels("t")).result()
    gc.collect()
    assert status(labels) == "owned"
    Owner.from_labels(labels).release()
    assert status(labels) == "orphan"


def test_claims_and_checks_at_once_never_confuse_the_living_and_the_dead(tmp_path):
    dead = Owner.claim(tmp_path / "dead")
    dead.release()
    (dead.folder / f"{dead.id}.lock").touch()

    def claim(_):
        owner = Owner.claim(tmp_path / "new")
        return owner, {(owner.check()[0], dead.check()[0]) for _ in range(50)}

    with ThreadPoolExecutor(6) as pool:
        owners, seen = zip(*pool.map(claim, range(12)), strict=True)
    assert set().union(*seen) == {("owned", "orphan")}
    assert len({owner.installation for owner in owners}) == 1
    for owner in owners:
        owner.release()


def _copied(folder):
    shutil.copytree(folder, folder.with_name("copy"))
    folder.rename(folder.with_name("original"))
    folder.with_name("copy").rename(folder)


def _reinstalled(folder):
    shutil.rmtree(folder)
    Owner.claim(folder).release()


def _piped(folder):
    (folder / "installation").unlink()
    os.mkfifo(folder / "installation")


def _unopenable(folder):
    shutil.rmtree(folder)
    folder.symlink_to(folder)


@pytest.mark.parametrize("change", [shutil.rmtree, _copied, _reinstalled, _piped, _unopenable])
def test_death_is_not_proven_without_the_same_installation(tmp_path, change):
    owner = Owner.claim(tmp_path / "owners")
    change(owner.folder)
    assert status(owner.labels("t")) == "unknown"
    owner.release()


@given(
    name=st.just("a" * 32) | st.text(),
    folder=st.text().map("/no-such-folder/{}".format) | st.sampled_from(["", "a", "/%00"]),
    host=st.text(),
)
def test_invented_labels_prove_nothing(name, folder, host):
    owner = Owner.from_labels({OWNER_LABEL: name, FOLDER_LABEL: folder, HOST_LABEL: host})
    assert owner is None or (owner.check()[0] == "unknown" and str(owner).isprintable())


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SandtowerError, match="SANDTOWER_HOME"):
        Owner.claim(tmp_path / "file" / "owners")
