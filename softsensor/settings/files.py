"""What settles an ambiguous data file."""

from softsensor.settings.base import Section


class Files(Section):
    time: str | None = None
