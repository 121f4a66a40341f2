"""Writing files and folders so that they appear whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import StylepressError

type StrPath = str | Path

DRAFT_SUFFIX = ".stylepress-part"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            # A rename cannot replace a folder that has files in it.
            previous = target.rename(draft.with_suffix(".old"))
            draft.rename(target)
            shutil.rmtree(previous)
        else:
            draft.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or draft).startswith(str(draft)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_atomically(target: Path, data: bytes, durable: bool = False) -> None:
    """`durable` also waits for the disk: for what cannot simply be made again after a power cut."""
    with atomic(target) as draft, draft.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def remove_drafts(folders: Iterable[Path]) -> None:
    """Only a writer that was killed outright leaves one."""
    for folder in set(folders):
        for draft in folder.glob(f".*{DRAFT_SUFFIX}"):
            if draft.is_file():
                draft.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Compare inodes, which also catches links and case-blind file systems."""

    def identify(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
        stats = {path: path.stat() for path in paths if path.exists()}
        return {(stat.st_dev, stat.st_ino): path for path, stat in stats.items()}

    protected = identify(inputs)
    for inode, path in identify(outputs).items():
        if inode in protected:
            raise StylepressError(f"{path} is an input and would be overwritten; choose another -o")


def find_files(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """Every such file below `folder`, in a stable order, leaving out hidden files and folders."""
    if not folder.is_dir():
        raise StylepressError(f"{folder} is not a folder; check the path")
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
