# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds happen once, survive interruption, and redo only what changed."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from launcher import cache, sources
from launcher.errors import LauncherError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QROCE_CACHE", str(tmp_path / "cache"))


def interrupted(folder):
    (folder / "half").touch()
    raise KeyboardInterrupt


def test_location(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.directory() == tmp_path / "cache"
    monkeypatch.delenv("QROCE_CACHE")
    assert cache.directory() == tmp_path / "xdg/qroce"


def test_concurrent_users_build_once():
    made = []
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: cache.artifact("a", "1", made.append), range(8)))
    assert len(made) == len(paths) == 1


def test_interrupted_artifact_is_made_afresh():
    with pytest.raises(KeyboardInterrupt):
        cache.artifact("a", "1", interrupted)
    path = cache.artifact("a", "1", lambda folder: (folder / "whole").touch())
    assert os.listdir(path) == ["whole"]


def test_interrupted_workspace_is_prepared_afresh():
    with pytest.raises(KeyboardInterrupt), cache.workspace("w", "1", interrupted):
        pass
    with cache.workspace("w", "1") as path:
        assert not (path / "half").exists()
    with cache.workspace("w", "1", interrupted) as again:
        assert again == path


def test_only_old_surplus_artifacts_are_removed(monkeypatch):
    monkeypatch.setattr(cache, "KEPT_PER_KIND", 4)
    paths = [cache.artifact("a", str(n), lambda _: None) for n in range(8)]
    assert all(path.exists() for path in paths)
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    cache.artifact("a", "0", interrupted)
    cache.artifact("a", "new", lambda _: None)
    assert sorted(os.listdir(paths[0].parent)) == ["0", "6", "7", "new"]


def test_clearing_removes_only_what_was_built(qroce):
    cache.artifact("built", "1", lambda folder: (folder / "file").touch())
    (cache.directory() / "mine").mkdir()
    (cache.directory() / "mine.lock").write_text("another tool's")
    assert "\tbuilt\n" in qroce("cache").stdout
    assert qroce("cache", "--clear").stdout.endswith(" is empty\n")
    assert [p.name for p in cache.directory().iterdir() if p.is_dir()] == ["mine"]


def test_interrupted_removal_does_not_block_the_next(monkeypatch):
    def fill(folder):
        (folder / "file").touch()

    remove = shutil.rmtree

    def stop(folder):
        if any(folder.iterdir()):
            raise KeyboardInterrupt
        remove(folder)

    path = cache.artifact("a", "1", fill)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", stop)
        cache.remove("a")
    assert not path.exists()
    os.utime(cache.artifact("a", "1", fill), (0, 0))
    monkeypatch.setattr(cache, "KEPT_PER_KIND", 1)
    cache.artifact("a", "2", fill)
    assert not path.exists()
    cache.remove("a")
    assert cache.kinds() == []


def test_sync_touches_only_what_changed(tmp_path):
    sources.sync({"same": b"1", "edited": b"1", "sub/gone": b"1"}, tmp_path)
    (tmp_path / "built.o").touch()
    os.utime(tmp_path / "same", (5, 5))
    sources.sync({"same": b"1", "edited": b"2"}, tmp_path)
    assert (tmp_path / "same").stat().st_mtime == 5
    assert (tmp_path / "edited").read_bytes() == b"2"
    assert (tmp_path / "built.o").exists()
    assert not (tmp_path / "sub/gone").exists()


def test_amend_replaces_only_its_own_lines(tmp_path):
    def lines():
        return [line for line in path.read_text().splitlines() if "#" not in line]

    path = tmp_path / "list"
    path.write_text("a(\nb(")
    sources.amend(path, b"old\n")
    assert lines() == ["a(", "b(", "old"]
    path.write_text(path.read_text() + "mine\n")
    sources.amend(path, b"x\n", after=(b"a(\n", b"b(\n"))
    assert lines() == ["a(", "x", "b(", "x", "mine"]
    with pytest.raises(LauncherError, match="has no line 'c'"):
        sources.amend(path, b"y\n", after=(b"c\n",))
