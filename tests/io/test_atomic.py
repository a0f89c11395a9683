import os
import stat

import pytest

from fastclf._io.atomic import replacing


def test_the_name_shows_the_old_file_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new", [path])


@pytest.mark.skipif(os.name != "posix", reason="uses links and permissions")
def test_a_link_and_the_permissions_survive(tmp_path):
    path, link = tmp_path / "file", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (True, b"new", 0o600)


@pytest.mark.skipif(os.name != "posix", reason="uses a named pipe")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(path) as file:
            file.write(b"new")
        assert (reader.read(), path.is_fifo()) == (b"new", True)
