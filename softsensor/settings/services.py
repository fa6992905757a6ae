"""The broker, the database and the status server."""

from softsensor.settings.base import Section


class Mqtt(Section):
    url: str = "mqtt://127.0.0.1:1883"


class InfluxDb(Section):
    url: str
    database: str | None = None


class Http(Section):
    listen: str = "127.0.0.1:9464"
