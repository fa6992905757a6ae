"""Fitted models as they run: arrays and numba, with no training library."""
