"""Fitted models as they run: arrays and numba, with no training library. Importing this makes them all loadable."""

from softsensor.models import curved, gaps, linear, recursive, trees, wrappers

__all__ = ["curved", "gaps", "linear", "recursive", "trees", "wrappers"]
