"""Which pictures a checkpoint names."""

import pytest

from sandtower.workspace.manifest import make_entry
from sandtower.workspace.pictures import new_pictures
from sandtower.workspace.store import EMPTY_SNAPSHOT, Store
from tests.support.images import encoded, line_chart

CHART = encoded(line_chart())


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def snapshot(store, files):
    with store.batch() as batch:
        blobs = {data: batch.add([data]).name for data in set(files.values())}
        batch.commit(list(blobs.values()))
    return store.put_entries(
        make_entry(path, "file", 0o644, 0)._replace(size=len(data), content=blobs[data])
        for path, data in files.items()
    )


def named(store, before, after):
    pictures, more = new_pictures(store, snapshot(store, before), snapshot(store, after))
    return [picture.path for picture in pictures], more


def test_only_the_tasks_own_new_or_changed_pictures_are_named(store):
    before = {"input.png": CHART, "redrawn.png": b"old", "deleted.png": CHART}
    others = [".sandtower/a.png", "app/.git/a.png", "node_modules/a.png", ".cache/a.png", "a.txt"]
    others += ["env/pyvenv.cfg", "env/share/a.png", "old/lib/site-packages/a.png"]
    own = ["input.png", "redrawn.png", "out/PHOTO.JPG", "caf\udce9.webp"]
    after = dict.fromkeys(own + others, CHART)
    assert named(store, before, after) == (["caf%E9.webp", "out/PHOTO.JPG", "redrawn.png"], 0)


def test_the_first_dozen_are_named_in_natural_order_with_their_sizes(store):
    after = snapshot(store, {f"chart-{n}.png": CHART for n in range(1, 21)})
    pictures, more = new_pictures(store, EMPTY_SNAPSHOT, after)
    assert [one.path for one in pictures] == [f"chart-{n}.png" for n in range(1, 13)]
    assert (more, pictures[0].width, pictures[0].height) == (8, 640, 480)


def test_a_large_workspace_is_read_only_where_it_changed(store, monkeypatch):
    photos = {f"photos/{n}.png": b"photo" for n in range(5000)}
    before, after = snapshot(store, photos), snapshot(store, photos | {"chart.png": CHART})
    read, chunks = [], store.chunks
    monkeypatch.setattr(store, "chunks", lambda name: read.append(name) or chunks(name))
    assert [one.path for one in new_pictures(store, before, after)[0]] == ["chart.png"]
    assert len(read) == 5  # two indexes, one part of each, and the picture's header


def test_a_workspace_that_outgrows_one_manifest_names_no_old_picture(store):
    grown = {f"{n}.txt": b"" for n in range(1001)} | {"old.png": CHART, "new.png": CHART}
    assert named(store, {"old.png": CHART}, grown) == (["new.png"], 0)


def test_a_lost_snapshot_costs_only_the_pictures(store):
    assert new_pictures(store, "0" * 64, snapshot(store, {"a.png": CHART})) == ((), 0)
