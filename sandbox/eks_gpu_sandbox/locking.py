"""Sharing files between the sandbox's processes."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, *, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Holds a lock that the kernel drops if the process dies. `on_wait` is called if another holds it."""
    import fcntl  # Windows has none, and must get as far as being told that it is not supported.

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_atomically(path: Path, text: str, *, mode: int = 0o666) -> None:
    """A reader sees the old text or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    draft.touch(mode)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_script(path: Path, line: str) -> None:
    write_atomically(path, f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
