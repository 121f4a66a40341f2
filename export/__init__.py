"""From a checkpoint to checked graphs and engines."""

import core  # noqa: F401  (switches off dependencies' telemetry before they are imported)
