"""Compiled programs are kept on disk, so that the second run of a script starts sooner."""

import contextlib
import importlib
import os
import pathlib
import stat
import sys
import zlib
from collections.abc import Iterator

import jax
from jax.experimental.compilation_cache import compilation_cache

MOST_BYTES = 2**28
QUICKEST = 0.02  # seconds of compiling, below which a file gains nothing
FOLDER, THRESHOLD = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
CHECKED = "checked"  # the file that lists the entries found whole, so that each is read once
ZLIB, ZSTANDARD = b"\x78", b"\x28\xb5\x2f\xfd"  # how an entry starts, by its compression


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
        # JAX writes entries only in the first process. Next time that one would skip compiling,
        # while the others wait for its share of the autotuning, or for its binary.
        and jax.process_count() == 1
    )
    if not wanted or (folder := private_folder()) is None:
        yield
        return
    drop_damaged(folder)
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


def drop_damaged(folder: pathlib.Path) -> None:
    """Delete the entries that a kill or a full disk cut short, which JAX would never replace."""
    try:
        checked = set((folder / CHECKED).read_bytes().splitlines())
    except OSError:
        checked = set()
    whole = set()
    for entry in folder.glob("*-cache"):
        with contextlib.suppress(OSError, ImportError):  # trimmed meanwhile, or another Python's
            found = entry.stat()
            mark = os.fsencode(f"{entry.name} {found.st_size} {found.st_mtime_ns}")
            if mark in checked or _is_whole(entry.read_bytes()):
                whole.add(mark)
            else:
                entry.unlink()
    if whole != checked:
        with contextlib.suppress(OSError):
            (folder / CHECKED).write_bytes(b"\n".join(whole))


def _is_whole(entry: bytes) -> bool:
    if entry.startswith(ZSTANDARD):
        library = importlib.import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "zstandard"
        )
        decompress, fault = library.decompress, library.ZstdError
    elif entry.startswith(ZLIB):
        decompress, fault = zlib.decompress, zlib.error
    else:  # a later JAX may compress otherwise; a crash leaves too little, or zeros
        return any(entry[len(ZSTANDARD) :])
    try:
        decompress(entry)
    except fault:
        return False
    return True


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


def _configure(settings: dict[str, str | float | None]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX otherwise reads its settings only once
