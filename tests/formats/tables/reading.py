"""Shorthand for writing a file and reading it back."""

from datetime import UTC, datetime

from softsensor.formats.tables import read_recordings
from softsensor.settings.loading import validate
from softsensor.times import from_datetime


def utc(*parts):
    return from_datetime(datetime(*parts, tzinfo=UTC))


def save(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(data, lab=(), *, inputs=("a",), timezone="UTC", files=None, **sensor):
    inputs = inputs if isinstance(inputs, dict) else list(inputs)
    given = {"timezone": timezone, "files": files or {}, "sensors": {"y": {"inputs": inputs, **sensor}}}
    return read_recordings(validate(given), data, lab)["y"]


def read_text(folder, text, **settings):
    return read([save(folder, "data.csv", text)], **settings)
