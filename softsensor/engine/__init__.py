"""The pure core: blocks of events in, estimates out. It opens no file and reads no clock."""

from softsensor.engine.sensor import SensorEngine
from softsensor.engine.trained import Trained

__all__ = ["SensorEngine", "Trained"]
