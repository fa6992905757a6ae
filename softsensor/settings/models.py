"""The settings of each model kind."""

from typing import Literal

from softsensor.settings.base import Section


class Auto(Section):
    kind: Literal["auto"] = "auto"


ModelSettings = Auto
