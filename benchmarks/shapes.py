"""The daemon on other shapes of message, and on a fleet in which every asset has adapted its own model."""

import time

import numpy as np
from msgspec import json

from benchmarks.bench import MB, START, Plant, bench, heading, show
from benchmarks.live import GBRT, seconds
from softsensor.formats.sparkplug import schema
from softsensor.store.reader import reading
from tests.servers import fetch

SAMPLES = 25_000  # a second, on each axis


class Signals(Plant):
    def __init__(self):
        super().__init__(model=GBRT, inputs={f"x{k}": {"topic": f"plant/{{asset}}/x{k}"} for k in range(5)})

    def messages(self, asset, time, row):
        for name, value in zip(self.names, row, strict=True):
            yield f"plant/{asset}/{name}", json.encode({"time": time, "value": value})


class Sparkplug(Plant):
    """Each asset is a node, whose metrics go by alias after its birth."""

    def __init__(self):
        super().__init__(model=GBRT, topic="spBv1.0/site/NDATA/{asset}", payload="sparkplug")

    def messages(self, asset, time, row):
        metrics = [{"alias": alias, "timestamp": time, "double": value} for alias, value in enumerate(row)]
        if birth := time == START:
            for metric, name in zip(metrics, self.names, strict=True):
                metric.update(name=name.encode(), datatype=10)
        payload = type(schema.parse(b""))(timestamp=time, seq=(time - START) // 1000 % 256, metrics=metrics)
        yield f"spBv1.0/site/{'NBIRTH' if birth else 'NDATA'}/{asset}", payload.SerializeToString()


class Waveforms(Plant):
    """A second of three axes in each message, as float32 in base64, reduced to four inputs an axis."""

    def __init__(self):
        takes = [{"take": take} for take in ("mean", "rms", "peak")] + [{"take": "band", "band": [800, 1200]}]
        waveforms = [
            {"axes": 3, "axis": axis, "rate": SAMPLES, "air": 20, **take} for axis in range(3) for take in takes
        ]
        inputs = {f"x{k}": {"field": "force", "waveform": waveform} for k, waveform in enumerate(waveforms)}
        super().__init__(len(inputs), model={"kind": "pls"}, inputs=inputs)
        self._noise = np.random.default_rng(1).normal(size=(SAMPLES, 3))

    def messages(self, asset, time, row):
        force = (self._noise * row[3:6] / 50 + row[:3]).astype("<f4").tobytes()
        yield f"plant/{asset}/data", json.encode({"time": time, "force": force})


class Spectra(Plant):
    def __init__(self):
        spectrum = {"columns": "x*", "derivative": 1, "window": 11, "snv": True}
        super().__init__(2000, model={"kind": "pls", "components": 5}, inputs={"nir": {"spectrum": spectrum}})

    def messages(self, asset, time, row):
        yield f"plant/{asset}/data", json.encode({"time": time, "nir": row})


def formats():
    heading("Messages", "Assets", "CPU a message, µs", "CPU an estimate, µs", "Peak memory, MB", "Store, bytes each")
    for title, kind, estimates, sizes in (
        ("One topic per signal", Signals, 40_000, (100, 1000)),
        ("Sparkplug B", Sparkplug, 60_000, (100, 1000)),
        ("25 kHz on three axes", Waveforms, 1000, (10, 100)),
        ("Spectra of 2,000 channels", Spectra, 5000, (10, 100)),
    ):
        plant = kind()
        for assets in sizes:
            with bench(plant, assets) as it, it.running():
                it.cost(2)
                cost = it.cost(estimates // assets)
                each = (f"{1e6 * cost.cpu / count:,.0f}" for count in (cost.messages, estimates))
                show(title, f"{assets:,}", *each, f"{it.peak_memory:.0f}", f"{it.bytes_an_estimate():,.0f}")


def fleet(results=3):
    plant = Plant(10, model={"kind": "rpls"}, lab={"topic": "plant/{asset}/lab"})
    heading(
        "Assets", "CPU a message, µs", "CPU a lab result, ms", "Peak memory, MB", "Page, s", "Chart, s",
        "/status.json, s and MB", "Restart, s",
    )  # fmt: skip
    for assets in (1000, 10_000):
        with bench(plant, assets) as it:
            with it.running():
                it.cost(2 + results)
                cpu = it.cpu
                for step in range(results):
                    values = plant.results(plant.readings(np.arange(assets), np.full(assets, step))).tolist()
                    sent = (json.encode({"time": START + 1000 * step, "y": value}) for value in values)
                    it.send([(f"plant/R{asset}/lab", result) for asset, result in enumerate(sent)])
                it.settle("lab WHERE state = 'used'", results)
                learning, cost = (it.cpu - cpu) / results / assets, it.cost(200_000 // assets)
                with reading(it.folder / "state") as reader:
                    url = reader.fact("url")
                paths = ("overview.json", "chart.json?sensor=y&asset=R7&width=1000", "status.json")
                page, chart, status = (f"{seconds(lambda at=f'{url}/{path}': fetch(at)):.2f}" for path in paths)
                size, memory = len(fetch(f"{url}/status.json")) / MB, it.peak_memory
            began = time.monotonic()
            with it.running():
                restart = time.monotonic() - began
        costs = f"{1e6 / cost.rate:.0f}", f"{1000 * learning:.2f}", f"{memory:.0f}"
        show(f"{assets:,}", *costs, page, chart, f"{status}, {size:.1f}", f"{restart:.1f}")
