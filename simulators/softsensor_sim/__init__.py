"""Simulated plants, for trying and testing soft sensors where the truth is known."""

from softsensor_sim.examples import example_settings
from softsensor_sim.history import PLANTS, History, simulate
from softsensor_sim.turning import force_waveform

__all__ = ["PLANTS", "History", "example_settings", "force_waveform", "simulate"]
