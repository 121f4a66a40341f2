"""Carrying a saved style code over to the shipped model that replaced its own.

A code holds no picture to encode again, so `export.ship` fits two linear maps between the models'
codes: one for each token's keys and values, and one for the modulation.
"""

from pathlib import Path

import numpy as np

from core.tensor_files import TensorFormat
from runtime.backends.base import Arrays, constants

MIGRATION = TensorFormat("style code migration", version=1)


def terms(code: Arrays) -> Arrays:
    """For each tensor of the new code, the rows of the old code from which it is predicted."""
    names = sorted(name for name in code if name.startswith(("keys", "values")))
    palette = code["palette"].reshape(len(code["palette"]), -1)
    overall = np.concatenate([palette, np.ones_like(palette[:, :1])], 1)
    each_token = overall[:, None].repeat(code[names[0]].shape[1], 1)
    tokens = np.concatenate([*(code[name] for name in names), each_token], 2)
    modulation = np.concatenate([code["modulation"], overall], 1)
    return dict.fromkeys(names, tokens) | {"modulation": modulation}


def migrate(code: Arrays, path: Path) -> Arrays:
    """The palette has no weights in it, and stays as it is."""
    maps, _ = MIGRATION.read(path, "numpy")
    return constants(code | {name: rows @ maps[name] for name, rows in terms(code).items()})
