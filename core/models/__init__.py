"""The papers' models, in PyTorch."""

from core.models.checkpoint import build, load, save
from core.models.config import PRESETS, ModelConfig
from core.models.styler import StyleCode, Styler

__all__ = ["PRESETS", "ModelConfig", "StyleCode", "Styler", "build", "load", "save"]
