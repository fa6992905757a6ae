"""How messages are laid out."""

from softsensor.settings.base import Section


class Payload(Section):
    time: str = "time"


class Waveform(Section):
    take: str = "rms"
