"""MQTT messages to the engine's events. It reads no clock, and no payload makes it raise."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from zoneinfo import ZoneInfo

from paho.mqtt.matcher import MQTTMatcher

from softsensor.events import Event
from softsensor.formats.layouts import BARE, Layout, Record, first
from softsensor.formats.listeners import Address, Inbox, LabListener, Listener, ReadingsListener, keys_read
from softsensor.formats.refusals import Cause, Refusal, Refused, shown
from softsensor.formats.routes import as_filter, disjoint, sources
from softsensor.formats.scalars import read_name, read_time
from softsensor.settings.root import Settings
from softsensor.settings.topics import ASSET, BATCH
from softsensor.times import NEVER

LARGEST_PAYLOAD = 16 * 2**20
LONGEST_TOPIC = 1500
MOST_VALUES = 2**24  # records times channels, in one message
REMEMBERED_TOPICS = 2**17

Message = tuple[str, bytes, bool]  # topic, payload, retained
Audience = tuple[Layout, Address, list[Listener]]


@dataclass
class Decoded:
    events: dict[str, list[Event]] = field(default_factory=dict)  # only the sensors that have some
    refused: list[Refusal] = field(default_factory=list)
    rebirths: list[tuple[str, bytes]] = field(default_factory=list)  # to publish at QoS 0, not retained
    notices: list[str] = field(default_factory=list)  # warnings for the log, each given once


class Decoder:
    def __init__(self, settings: Settings, channels: dict[str, list[str]]) -> None:
        """Hears the sensors in `channels`."""
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else None
        self._inboxes = {name: Inbox(names) for name, names in channels.items()}
        self._most_records = MOST_VALUES // max([1, *map(len, channels.values())])
        heard = [(name, source) for name in channels for source in sources(name, settings.sensors[name])]
        self.filters = disjoint(source.filter for _, source in heard)

        # Sensors that share a topic and a layout share the work of parsing.
        shared: dict[tuple[str, str], list[int]] = {}
        for position, (_, source) in enumerate(heard):
            shared.setdefault((source.topic, repr(source.payload)), []).append(position)
        by_filter: dict[str, list[tuple[list[str], Layout, list[Listener]]]] = {}
        for (topic, _), positions in shared.items():
            group = [(source, settings.sensors[name], name) for name, source in map(heard.__getitem__, positions)]
            keys = [key for source, sensor, name in group for key in keys_read(source, sensor, channels[name])]
            layout = Layout(group[0][0].payload, keys)
            listeners: list[Listener] = [
                (LabListener if source.role == "lab" else ReadingsListener)(
                    source, sensor, layout, self._inboxes[name], self._zone
                )
                for source, sensor, name in group
            ]
            by_filter.setdefault(as_filter(topic), []).append((topic.split("/"), layout, listeners))
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for text, groups in by_filter.items():
            self._matcher[text] = groups
        self.audiences = lru_cache(REMEMBERED_TOPICS)(self._find_audiences)

    def decode(self, messages: Sequence[Message], arrived: int) -> Decoded:
        decoded = Decoded()
        for topic, payload, retained in messages:
            try:
                if len(payload) > LARGEST_PAYLOAD:
                    raise Refused(Cause.TOO_LARGE, f"a message may have {LARGEST_PAYLOAD // 2**20} MiB")
                self._deliver(topic, payload, retained, arrived, decoded)
            except Refused as refusal:
                decoded.refused.append(Refusal(refusal.cause, topic, refusal.detail))
        for name, inbox in self._inboxes.items():
            inbox.close_block(arrived)
            if inbox.events:
                decoded.events[name], inbox.events = inbox.events, []
        return decoded

    def save(self) -> bytes:
        return b""

    def restore(self, saved: bytes) -> None:
        pass

    def _deliver(self, topic: str, payload: bytes, retained: bool, arrived: int, decoded: Decoded) -> None:
        """A message is refused at most once, for the first fault found; what is sound in it is still used."""
        problem, used, layout = None, False, None
        for layout, address, listeners in self.audiences(topic):
            try:
                documents = layout.parse(payload)
                records = layout.records(documents)
                if len(records) > 1:
                    records = self._in_time_order(records, layout, arrived)
            except Refused as refusal:
                problem = problem or refusal
                continue
            for record in records:
                for listener in listeners:
                    try:
                        used |= listener.hear(record, address, retained, arrived)
                    except Refused as refusal:
                        problem = problem or refusal
        if problem:
            raise problem
        if not used and layout and payload:
            if documents and BARE in documents[0]:
                raise Refused(Cause.MALFORMED, f"{shown(documents[0][BARE])} is not a JSON object")
            if not layout.selective:
                raise Refused(Cause.NO_INPUTS, f"nothing that is configured is among {shown(layout.keys(documents))}")

    def _in_time_order(self, records: Sequence[Record], layout: Layout, arrived: int) -> list[Record]:
        """A gateway's buffer may be grouped by signal, or have the newest first."""
        if len(records) > self._most_records:
            raise Refused(Cause.TOO_LARGE, f"with this many channels a message may hold {self._most_records:,} times")

        def time(record: Record) -> int:
            with suppress(Refused):
                stamp = first(record, layout.payload.time)
                return arrived if stamp is None else read_time(stamp, self._zone, arrived)
            return NEVER

        return sorted(records, key=time)

    def _find_audiences(self, topic: str) -> list[Audience]:
        if len(topic) > LONGEST_TOPIC:
            raise Refused(Cause.TOO_LARGE, f"a topic may have {LONGEST_TOPIC:,} characters")
        audiences = []
        for groups in self._matcher.iter_match(topic):  # type: ignore[no-untyped-call]
            for template, layout, listeners in groups:
                levels = dict(zip(template, topic.split("/"), strict=False))
                asset = read_name(levels[ASSET], "asset") if ASSET in levels else None
                batch = read_name(levels[BATCH], "batch") if BATCH in levels else None
                audiences.append((layout, Address(asset, batch), listeners))
        return audiences
