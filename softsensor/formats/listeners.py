"""Turns flat records into one sensor's events."""

import math
from array import array
from collections.abc import Callable
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from softsensor.events import DEFAULT_ASSET, FAULT, Event, LabResult, Readings
from softsensor.formats.layouts import BARE, OWNER, Layout, Record, first
from softsensor.formats.refusals import Cause, Refused, shown
from softsensor.formats.routes import Source
from softsensor.formats.samples import Samples, read_spectrum
from softsensor.formats.scalars import BAD, read_name, read_number, read_time, spell
from softsensor.settings.sensor import Sensor
from softsensor.times import NEVER
from softsensor.wording import suggest

LAB_KEYS = ("reported", "action", "replaces")
ACTIONS = ("add", "amend", "withdraw")


class Address(NamedTuple):
    """What the levels of a topic say."""

    asset: str | None
    batch: str | None


class Inbox:
    """One sensor's events in order of arrival. Readings wait as rows, so that arrays are built once per block."""

    def __init__(self, channels: list[str]) -> None:
        self.channels = channels
        self.rows: list[tuple[int, str, array[float], str | None, int, bool]] = []
        self.events: list[Event] = []

    def close_block(self, arrived: int) -> None:
        if self.rows:
            time, asset, values, batch, batch_start, stamped = zip(*self.rows, strict=True)
            self.rows.clear()
            self.events.append(
                Readings(
                    time=np.array(time, np.int64),
                    asset=np.array(asset, object),
                    values=np.frombuffer(bytearray().join(values)).reshape(len(time), len(self.channels)),
                    batch=np.array(batch, object),
                    batch_start=np.array(batch_start, np.int64),
                    arrived=np.full(len(time), arrived, np.int64),
                    stamped=np.array(stamped, bool),
                )
            )


def keys_read(source: Source, sensor: Sensor, channels: list[str]) -> list[str]:
    keys = list(source.fields.values())
    if sensor.batch:
        keys += filter(None, (sensor.batch.field, sensor.batch.start))
    if source.role == "inputs":
        layout = sensor.layout(channels)
        keys += (channel for name in source.fields if sensor.inputs[name].spectrum for channel in layout[name])
    return [*keys, *LAB_KEYS] if source.role == "lab" else keys


class Listener:
    def __init__(self, source: Source, sensor: Sensor, layout: Layout, inbox: Inbox, zone: tzinfo | None) -> None:
        self.source, self.layout, self.inbox = source, layout, inbox
        self._sensor, self._zone = sensor, zone
        self._time = source.payload.time
        self._batch = sensor.batch and sensor.batch.field
        # With a topic to itself, a signal may come bare or as `value`.
        field, *others = set(source.fields.values())
        self._sole = None if others or source.payload.id else field

    def hear(self, record: Record, address: Address, retained: bool, arrived: int) -> bool:
        """Returns whether the record said anything to this sensor. A refused record leaves no trace."""
        raise NotImplementedError

    def _with_sole(self, record: Record) -> Record:
        if self._sole in record or (value := self.layout.lone_value(record)) is None:
            return record
        return {**record, self._sole: value}

    def _asset(self, record: Record) -> str:
        if not self.source.per_asset:
            return DEFAULT_ASSET
        return read_name(record.get(OWNER), "asset")

    def _batch_in(self, record: Record) -> str | None:
        batch = record.get(self._batch, BAD)
        return None if batch is BAD else "" if batch is None else read_name(batch, "batch")

    def _time_in(self, record: Record, key: str | None, arrived: int) -> int | None:
        stamp = record.get(key)
        return None if stamp in (None, "", BAD) else read_time(stamp, self._zone, arrived)


class ReadingsListener(Listener):
    """Hears inputs, or a batch's own topic."""

    def __init__(self, source: Source, sensor: Sensor, layout: Layout, inbox: Inbox, zone: tzinfo | None) -> None:
        super().__init__(source, sensor, layout, inbox, zone)
        self._blank = array("d", [math.nan]) * len(inbox.channels)
        self._start = sensor.batch and sensor.batch.start
        if sensor.batch and sensor.batch.topic and source.role == "inputs":
            self._batch = None
        self._scalars: list[tuple[str, int]] = []
        self._vectors: list[tuple[str, list[int], Callable[[Any, str], Any]]] = []
        self._fleeting: list[int] = []  # columns for which an old copy is worthless
        column_of = {channel: column for column, channel in enumerate(inbox.channels)}
        channels, samples = sensor.layout(inbox.channels), Samples()
        for name, field in source.fields.items() if source.role == "inputs" else ():
            signal = sensor.inputs[name]
            columns = [column_of[channel] for channel in channels[name] if channel in column_of]
            if signal.spectrum:
                self._scalars += zip(channels[name], columns, strict=True)
                self._vectors.append((field, columns, read_spectrum(len(columns))))
            elif signal.waveform:
                self._vectors.append((field, columns, samples.reader(signal.waveform)))
            else:
                self._scalars += ((field, column) for column in columns)
            if not (signal.on_change or source.payload.on_change):
                self._fleeting += columns

    def hear(self, record: Record, address: Address, retained: bool, arrived: int) -> bool:
        if self._sole:
            record = self._with_sole(record)
        values, silent = self._blank[:], True
        for key, column in self._scalars:
            if (value := record.get(key)) is not None:
                values[column] = value if type(value) is float else self._number(value, key)
                silent = False
        for key, columns, read in self._vectors:
            if (value := record.get(key)) is not None and value != "":
                np.frombuffer(values)[columns] = FAULT if self._failed(value) else read(value, key)
                silent = False
        batch = self._batch_in(record) if self._batch in record else address.batch
        if silent and self._batch not in record:
            return any(field in record for field in self.source.fields.values())
        stamp = first(record, self._time)
        time = arrived if stamp is None else read_time(stamp, self._zone, arrived)
        start = self._time_in(record, self._start, arrived) if self._start else None
        stale = retained and stamp is None
        if stale:
            np.frombuffer(values)[self._fleeting] = math.nan
        if batch is None and values.tobytes() == self._blank.tobytes():
            if stale:
                raise Refused(Cause.RETAINED, "a retained copy with no time of its own is of unknown age")
            return True
        asset = address.asset or self._asset(record)
        self.inbox.rows.append((time, asset, values, batch, start or NEVER, stamp is not None))
        return True

    def _failed(self, value: Any) -> bool:
        return value is BAD or (type(value) is str and value in self.source.payload.faults)

    def _number(self, value: Any, key: str) -> float:
        return FAULT if self._failed(value) else math.nan if value == "" else read_number(value, key)


class LabListener(Listener):
    def hear(self, record: Record, address: Address, retained: bool, arrived: int) -> bool:
        (field,) = self.source.fields.values()
        record = self._with_sole(record)
        value, action = record.get(field), record.get("action") or "add"
        if field not in record or (value in (None, "") and action != "withdraw"):
            return field in record or record.get(BARE) == ""
        if action not in ACTIONS:
            raise Refused(Cause.BAD_VALUE, f"action = {shown(action)}; {suggest(spell(action)[:20], ACTIONS)}")
        if value is BAD:
            raise Refused(Cause.BAD_VALUE, f"the sender marks this result for {field} as bad")
        if (stamp := first(record, self._time)) is None:
            raise Refused(Cause.BAD_TIME, f"a lab result needs `{self._time[0]}`, the time when the sample was drawn")
        replaces = record.get("replaces")
        result = LabResult(
            asset=address.asset or self._asset(record),
            drawn=read_time(stamp, self._zone, arrived),
            value=math.nan if value in (None, "") else self._result(value, field),
            reported=self._time_in(record, "reported", arrived),
            action=action,
            replaces=None if replaces is None else self._result(replaces, "replaces"),
            batch=self._batch_in(record) or address.batch,
        )
        self.inbox.close_block(arrived)
        self.inbox.events.append(result)
        return True

    def _result(self, value: Any, key: str) -> float:
        if classes := getattr(self._sensor.model, "classes", None):
            if (label := spell(value).strip()) not in classes:
                raise Refused(Cause.BAD_VALUE, f"{key} = {shown(value)}; {suggest(label[:100], classes)}")
            return float(classes.index(label))
        if spell(value).isalpha():  # `true` is a switch's state, but no measurement
            raise Refused(Cause.BAD_VALUE, f"{key} = {shown(value)} is not a finite number")
        return read_number(value, key)
