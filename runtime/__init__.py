"""Running bundles, without torch."""

from core.errors import StylepressError
from runtime.styles import Style
from runtime.stylizer import Stylizer

__all__ = ["Style", "StylepressError", "Stylizer"]
