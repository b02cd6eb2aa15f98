"""Compiled programs are kept on disk, so that the second run of a script starts sooner."""

import contextlib
import os
import pathlib
import stat
from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

MOST_BYTES = 2**28
QUICKEST = 0.02  # seconds of compiling, below which a file gains nothing
FOLDER, THRESHOLD = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"


@contextlib.contextmanager
def cached_compilation() -> Iterator[None]:
    """Inside, JAX's persistent cache is a private folder, unless the user has set up another.

    JAX's settings are put back on leaving, so that the user's other programs are not kept.
    """
    settings = jax.config.values
    wanted = (
        os.environ.get("PINN_CACHE", "").lower() not in ("0", "off", "false", "no")
        and settings["jax_enable_compilation_cache"]
        and settings[FOLDER] is None
    )
    if not wanted or (folder := private_folder()) is None:
        yield
        return
    before = {name: settings[name] for name in (FOLDER, THRESHOLD)}
    _configure({FOLDER: str(folder), THRESHOLD: QUICKEST})
    try:
        yield
    finally:
        _configure(before)
        trim(folder, MOST_BYTES)  # JAX's own limit needs `filelock`, and skips the GPU's files


def private_folder() -> pathlib.Path | None:
    """The cache's folder, or None if it cannot be had for this user alone.

    Entries are machine code, so whoever can write one can run anything as the user.
    """
    if not hasattr(os, "geteuid"):  # on Windows, `stat` cannot tell who may write
        return None
    try:
        base = pathlib.Path(os.environ.get("XDG_CACHE_HOME", ""))
        base = (base if base.is_absolute() else pathlib.Path.home() / ".cache").resolve()
        folder = base / "pinn"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.lstat()
        private = found.st_uid == os.geteuid() and found.st_mode & 0o777 == 0o700
        usable = stat.S_ISDIR(found.st_mode) and os.access(folder, os.W_OK)
        return folder if private and usable and all(map(_firm, folder.parents)) else None
    except (OSError, RuntimeError):  # the latter, if there is no home
        return None


def trim(folder: pathlib.Path, most_bytes: int) -> None:
    """Delete the files that have gone unused longest, until the rest fit."""
    files = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # another process may be trimming too
                found = os.lstat(path := os.path.join(parent, name))
                files.append((max(found.st_atime, found.st_mtime), found.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            with contextlib.suppress(OSError):
                os.remove(path)


def _firm(parent: pathlib.Path) -> bool:
    """Whether strangers are unable to swap what is in a folder for something of their own."""
    found = parent.stat()
    own_group = found.st_gid == os.getegid() == os.geteuid()  # usual where the umask is 002
    shared = found.st_mode & (stat.S_IWOTH if own_group else stat.S_IWOTH | stat.S_IWGRP)
    return found.st_uid in (0, os.geteuid()) and bool(not shared or found.st_mode & stat.S_ISVTX)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX otherwise reads its settings only once
