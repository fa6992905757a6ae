"""A made-up continuous plant of any length, as files, and a way to measure a command."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import yaml
from scipy.signal import lfilter

START = 1_600_000_000_000
INPUTS = ["a", "b", "c", "d", "e"]
TREES = {"kind": "gbrt", "n_estimators": 600, "learning_rate": 0.0125, "min_samples_split": 13, "min_samples_leaf": 6}
SOFTSENSOR = [sys.executable, "-m", "softsensor"]
LAUNCHER = """
import contextlib, glob, os, resource, subprocess, sys, threading, time
def watch():  # temporary files have no name, but show among the open ones
    while not time.sleep(0.2):
        with contextlib.suppress(OSError):
            files = map(os.stat, glob.glob(f"/proc/{child.pid}/fd/*"))
            spooled.append(sum(file.st_size for file in files if not file.st_nlink))
began, spooled = time.monotonic(), [0]
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
threading.Thread(target=watch, daemon=True).start()
assert child.wait() == 0
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, max(spooled) / 1e6)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    spooled: float  # MB of temporary files


def measured(*command: object, cwd: Path) -> Cost:
    """By way of a small process, since a child's peak memory counts its parent's."""
    launcher = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    return Cost(*map(float, subprocess.run(launcher, cwd=cwd, stdout=subprocess.PIPE, check=True).stdout.split()))


def plant(rows: int, lab_every: int, seed: int, first: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row a second, and a lab result every so many rows that comes a third of that later."""
    rng = np.random.default_rng(seed)
    swings = lfilter([0.14], [1, -0.99], rng.normal(size=(6, rows)))
    a, b, c, d, e = x = swings[:5] + 0.5 * swings[[1, 2, 3, 4, 0]] + 0.05 * rng.normal(size=(5, rows))
    y = 20 + np.sin(a) + 0.5 * np.roll(b, 5) + 0.2 * c * d + 0.3 * np.abs(e) + 0.3 * swings[5]
    moment = pl.Series(START + 1000 * np.arange(first, first + rows)).cast(pl.Datetime("ms", "UTC"))
    data = pl.DataFrame({"time": moment, **dict(zip(INPUTS, (x + 10).round(4), strict=True))})
    lab = pl.DataFrame({"time": moment, "y": y.round(4)})[::lab_every]
    return data, lab.with_columns(reported=pl.col("time") + pl.duration(seconds=lab_every // 3))


def write(folder: Path, name: str, data: pl.DataFrame, lab: pl.DataFrame) -> list[str]:
    """Adds to the files, and returns the words that name them to a command."""
    for table, file in ((data, f"{name}.csv"), (lab, f"{name}_lab.csv")):
        with (folder / file).open("ab") as stream:
            table.write_csv(stream, include_header=not stream.tell(), datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return [f"{name}.csv", "--lab", f"{name}_lab.csv"]


def configure(folder: Path, **sensor: object) -> Path:
    path = folder / "softsensor.yaml"
    path.write_text(yaml.safe_dump({"sensors": {"y": {"inputs": INPUTS, "period": "1s"} | sensor}}))
    return path
