"""The disk cache stands in for a private part of Numba, so these also guard against a change there."""

import numba
import numpy as np
import pytest

from fastclf.kernels._runtime import cache
from fastclf.kernels._runtime.compile import kernel


def doubled(values):
    return 2 * values[0]


def compilations(*dtypes):
    """How many a new copy of the kernel needs, as in a new process, to give right answers."""
    fresh = kernel(doubled)
    for dtype in dtypes or [np.float64]:
        assert fresh(np.array([21], dtype)) == 42
    return sum(fresh._dispatcher.stats.cache_misses.values())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / cache.FOLDER_NAME


def test_each_signature_is_compiled_once_and_has_its_own_file(folder):
    assert compilations(np.float64) == 1
    assert compilations(np.int32, np.float64) == 1
    assert compilations(np.float64, np.int32) == 0
    assert [path.suffix for path in folder.iterdir()] == [".bin", ".bin"]


def test_read_only_arrays_share_the_code_of_writable_ones(folder):
    fresh, values = kernel(doubled), np.ones(1)
    fresh(values)
    values.flags.writeable = False
    assert fresh(values) == 2
    assert len(fresh._dispatcher.overloads) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda old: old[: len(old) // 2],
        lambda old: old[:999] + bytes([old[999] ^ 1]) + old[1000:],
    ],
    ids=["empty", "cut", "one bit"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, damage):
    compilations()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert compilations() == 1
    assert compilations() == 0


def test_a_failed_write_is_harmless_and_leaves_nothing(folder):
    compilations()
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert compilations() == 1
    assert list(folder.iterdir()) == [path]


def test_bounds_checking_does_not_reuse_unchecked_code(folder, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    compilations()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        kernel(doubled)(np.empty(0))


def test_a_change_to_any_kernel_file_changes_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "PACKAGE", tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/constants.py").write_text("WIDTH = 1")
    before = cache._source_hash()
    (tmp_path / "inner/constants.py").write_text("WIDTH = 2")
    assert cache._source_hash() != before


def test_the_package_folder_comes_first_and_drops_older_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "PACKAGE", tmp_path)
    (tmp_path / "__pycache__/fastclf-older").mkdir(parents=True)
    assert (compilations(), compilations()) == (1, 0)
    assert [path.name for path in (tmp_path / "__pycache__").iterdir()] == [cache.FOLDER_NAME]


def test_the_users_folder_serves_when_the_package_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_, **__: tmp_path / "home")
    (tmp_path / "__pycache__").touch()
    assert (compilations(), compilations()) == (1, 0)
    assert (tmp_path / "home" / cache.FOLDER_NAME).is_dir()
