"""Lossy steps, fitted to the user's own pictures under a quality gate."""

import core  # noqa: F401  (switches off dependencies' telemetry before they are imported)
