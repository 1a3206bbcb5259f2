import os

import pytest

from profremote.system.bytecode import Cache


def saved(folder, bundle=b"one"):
    cache = Cache(str(folder), bundle)
    cache.modules["a"] = b"code"
    cache.save()
    return max(folder.iterdir(), key=os.path.getmtime)


def loaded(folder, bundle=b"one"):
    return Cache(str(folder), bundle).modules


def test_code_is_found_again_for_the_same_bundle_alone(tmp_path):
    saved(tmp_path)
    assert (loaded(tmp_path), loaded(tmp_path, b"two")) == ({"a": b"code"}, {})


def test_two_processes_keep_each_others_code(tmp_path):
    job = Cache(str(tmp_path), b"one")
    saved(tmp_path)
    job.modules["b"] = b"more"
    job.save()
    assert loaded(tmp_path) == {"a": b"code", "b": b"more"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"code", b"coda")),
        lambda path: path.chmod(0o620),
        lambda path: path.symlink_to(path.rename(path.with_name("elsewhere"))),
        lambda path: path.write_bytes(saved(path.parent / "other", b"two").read_bytes()),
    ],
    ids=["cut", "changed", "writable", "link", "another-bundle"],
)
def test_a_file_in_doubt_is_ignored_and_replaced(tmp_path, spoil):
    spoil(saved(tmp_path))
    assert loaded(tmp_path) == {}
    saved(tmp_path)
    assert loaded(tmp_path) == {"a": b"code"}


def test_nothing_is_kept_in_a_folder_that_others_can_write(tmp_path):
    tmp_path.chmod(0o777)
    cache = Cache(str(tmp_path), b"one")
    cache.modules["a"] = b"code"
    cache.save()
    assert list(tmp_path.iterdir()) == []


def test_only_the_last_three_bundles_stay(tmp_path):
    for number in range(5):
        os.utime(saved(tmp_path, b"%d" % number), (number, number))
    assert [bool(loaded(tmp_path, b"%d" % n)) for n in range(5)] == [False] * 2 + [True] * 3
