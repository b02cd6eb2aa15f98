"""The cache of compiled programs: who may use it, what it keeps, and how large it grows."""

import os
import socket
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinn.core import cache

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="the cache needs POSIX")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the cache would be, for a user who has set up none."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("PINN_CACHE", raising=False)
    monkeypatch.setattr(cache, "QUICKEST", 0.0)
    before = jax.config.values[cache.FOLDER]
    cache._configure({cache.FOLDER: None})
    yield tmp_path / "pinn"
    cache._configure({cache.FOLDER: before})


def run(factor=2.0):
    """A new function each time, so that only the disk can spare the compiler."""
    result = jax.jit(lambda x: jnp.sin(x) * factor)(np.float32(1))
    assert result == pytest.approx(np.sin(1) * factor, rel=1e-6)


def is_read_back(factor=2.0):
    events = []

    def listen(event, **_):
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    try:
        with cache.cached_compilation():
            run(factor)
    finally:
        jax.monitoring.unregister_event_listener(listen)
    return "/jax/compilation_cache/cache_hits" in events


def test_a_program_is_kept_privately_and_read_back(folder):
    assert not is_read_back()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert len(list(folder.glob("*-cache"))) == 1
    assert is_read_back()


def test_settings_are_put_back_even_after_nesting_and_an_error(folder):
    before = dict(jax.config.values)
    with pytest.raises(KeyError), cache.cached_compilation():
        with cache.cached_compilation():
            pass
        run()
        raise KeyError
    assert jax.config.values == before
    run(3.0)
    assert len(list(folder.glob("*-cache"))) == 1


def test_it_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("PINN_CACHE", "0")
    with cache.cached_compilation():
        run()
    assert not folder.exists()


def test_the_users_own_cache_stands(folder, tmp_path):
    jax.config.update(cache.FOLDER, str(tmp_path / "mine"))
    with cache.cached_compilation():
        assert jax.config.values[cache.FOLDER] == str(tmp_path / "mine")
    assert not folder.exists()


@pytest.mark.parametrize("fault", ["open", "read-only", "link", "file", "stranger's", "parent"])
def test_a_folder_that_is_not_safe_is_left_alone(folder, tmp_path, monkeypatch, fault):
    if fault == "link":
        (tmp_path / "other").mkdir(0o700)
        folder.symlink_to(tmp_path / "other")
    elif fault == "file":
        folder.touch(0o700)
    else:
        folder.mkdir()
        folder.chmod({"open": 0o777, "read-only": 0o500}.get(fault, 0o700))
    if fault == "parent":
        tmp_path.chmod(0o777)
    if fault == "stranger's":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with cache.cached_compilation():
        run()
    assert not list(tmp_path.rglob("*-cache"))


def test_the_limit_holds_and_the_oldest_files_go_first(folder, monkeypatch):
    (folder / "gpu").mkdir(parents=True)
    folder.chmod(0o700)
    for age, name in enumerate(["new", "gpu/newer than most", "old", "gpu/oldest"]):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (1000 - age, 1000 - age))
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    with cache.cached_compilation():
        pass
    assert {path.name for path in folder.rglob("*") if path.is_file()} == {"new", "newer than most"}


DAMAGE = {
    "empty": lambda data: b"",
    "two bytes": lambda data: data[:2],
    "half": lambda data: data[: len(data) // 2],
    "all but a byte": lambda data: data[:-1],
    "zeros": lambda data: bytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_written_again_and_the_others_stay(folder, damage):
    assert not is_read_back()
    (entry,) = folder.glob("*-cache")
    assert not is_read_back(3.0)  # by now the first has once been found whole
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    with warnings.catch_warnings(action="error"):
        assert [is_read_back(), is_read_back(), is_read_back(3.0)] == [False, True, True]


def test_an_entry_is_checked_once(folder, monkeypatch):
    assert [is_read_back(), is_read_back()] == [False, True]
    monkeypatch.setattr(cache, "_is_whole", lambda _: False)
    assert is_read_back()


HOST = """
import sys, jax
jax.config.update("jax_platforms", "cpu")
rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
from tests.test_cache import cache, is_read_back
cache.QUICKEST = 0.0
print(is_read_back(), is_read_back())
"""


def test_no_process_of_a_run_skips_a_compilation_that_another_makes(tmp_path):
    """GPUs compile together, so there the other would wait for ever."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    plain = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", HOST, rank, port],
            cwd=os.path.dirname(os.path.dirname(__file__)),
            env=plain | {"XDG_CACHE_HOME": str(tmp_path / rank)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        reports = [host.communicate(timeout=200)[0].splitlines()[-1] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert reports == ["False False"] * 2
