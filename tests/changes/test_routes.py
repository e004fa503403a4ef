import pytest

from sandtower.core.errors import UsageError
from sandtower.workspace.changes.routes import routes_home
from tests.support.changes import Changed, build


def routed(inputs, before, after):
    changed = Changed(before, after)
    folders = changed.comparison.input_folders
    routes, strays = routes_home(list(map(str, inputs)), folders, changed.changes)
    taken = [route.folder / change.path for route in routes for change in route.changes]
    return taken, [change.path for change in strays]


def test_new_files_go_beside_inputs_that_are_files_of_one_folder(tmp_path):
    build(tmp_path, {"calc.py": b"1"})
    after = {"calc.py": b"2", "tests/test_calc.py": b"t", ".ssh/config": b"x", ".profile": b"y"}
    assert routed([tmp_path / "calc.py"], {"calc.py": b"1"}, after) == (
        [tmp_path / "calc.py", tmp_path / "tests/test_calc.py"],
        [".profile", ".ssh/config"],
    )


def test_a_new_file_has_no_place_beside_a_folder_or_between_two(tmp_path):
    build(tmp_path, {"a/one": b"1", "b/two": b"2"})
    files, folder = {"one": b"1", "two": b"2"}, {"a/one": b"1"}
    inputs = [tmp_path / "a/one", tmp_path / "b/two"]
    assert routed(inputs, files, files | {"new": b"3"}) == ([], ["new"])
    assert routed([tmp_path / "a"], folder, folder | {"new": b"3"}) == ([], ["new"])


def test_a_mistyped_target_is_named_and_gives_no_conflicts(tmp_path):
    with pytest.raises(UsageError, match="shpo does not exist"):
        Changed({"a": b"1"}, {"a": b"2"}).plan(tmp_path / "shpo")
