"""The one error that users see, and the import guard that raises it."""

import importlib
from types import ModuleType


class StylepressError(Exception):
    """A problem that the user can fix. Its message is one line: the cause, then the remedy."""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise StylepressError(
            f"{module} cannot be imported ({first_line(error)}); "
            f"install the '{extra}' extra: pip install '.[{extra}]' in the Stylepress checkout"
        ) from error
