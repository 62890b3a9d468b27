import os

import pytest

from tdtui.errors import InputError
from tdtui.filesystem import shorten_paths, write_atomically


def test_failed_write_preserves_old_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "w"
    write_atomically(path, b"old", overwrite=False)
    with pytest.raises(InputError, match="already exists"):
        write_atomically(path, b"new", overwrite=False)
    with pytest.raises(InputError, match="no directory"):
        write_atomically(tmp_path / "gone" / "w", b"new")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_write_preserves_symlink_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new"
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/home/me/a.py"], ["a.py"]),
        (["/class/ann/hw/a.py", "/class/bob/hw/a.py"], ["ann/hw/a.py", "bob/hw/a.py"]),
        (["ann/a.py", "/home/me/b.py"], ["ann/a.py", "b.py"]),
        (["/home/me/hw/a.py", "/tmp/a.py"], ["hw/a.py", "tmp/a.py"]),
    ],
)
def test_shorten_paths_keeps_distinguishing_directories(paths, expected):
    assert shorten_paths(paths) == expected
