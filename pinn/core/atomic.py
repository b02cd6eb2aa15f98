"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from .errors import ProblemError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file to write, which takes the place of `path` if the block ends without an error.

    It is made on entry, so a path that cannot be written is refused before the block's work.
    """
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        if (exists := target.exists()) and not target.is_file():
            raise ProblemError(f"cannot write {path}: it is a folder or a device. Name a file.")
        if exists and not os.access(target, os.W_OK):  # which would not stop the replacing
            raise OSError(0, "it is read-only")
        draft.touch(exist_ok=False)
        try:
            if exists:
                with contextlib.suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(target, draft)
            yield draft
            with open(draft, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        reason = error.strerror or error
        raise ProblemError(f"cannot write {path}: {reason}. Choose another file.") from None
