"""`softsensor demo` as a user runs it."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import yaml

import softsensor
from softsensor_sim import example_settings, simulate
from tests.servers import fetch


@contextmanager
def demo(folder, *options):
    """It must leave nothing behind, in its temporary folder or anywhere that the environment points to."""
    command = [sys.executable, "-m", "softsensor", "demo", *options]
    environment = os.environ | dict.fromkeys(("TMPDIR", "HOME", "STATE_DIRECTORY"), str(folder))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            yield process
            assert (process.communicate()[1], process.returncode) == ("", 0)
        finally:
            process.kill()
    assert not list(folder.iterdir())


def test_once_prints_the_rmse_that_a_replay_of_the_same_batch_has(tmp_path):
    with demo(tmp_path, "--once") as process:
        printed = dict(re.findall(r"(\w+) +RMSE ([\d.]+)", process.stdout.read()))

    config = yaml.safe_load(example_settings("penicillin")) | {"state_dir": str(tmp_path)}
    history, live = simulate("penicillin"), simulate("penicillin", 1, 2, ["frozen:co2"])
    live.lab[25, "penicillin"] *= 10
    softsensor.train(config, history.data, history.lab)
    assert list(printed) == list(config["sensors"])
    for name, backtest in softsensor.replay(config, live.data, live.lab).items():
        errors = backtest.estimates["value"].to_numpy() - live.truth[name].to_numpy()
        assert float(printed[name]) == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-4)


def test_the_trace_shows_each_fault_and_then_the_daemon_catching_it(tmp_path):
    with demo(tmp_path, "--seconds", "1") as process:
        output = process.stdout.read()
    assert re.search("probe freezes.*says: co2 frozen.*repaired.*ten times.*says: [^\n]*held back.*RMSE", output, re.S)
    assert len(re.findall(r"^ *\d+ +[\d.]+ +[\d.]+  \|.{40}\|  good$", output, re.M)) > 20
    assert output.isascii() and "\x1b" not in output


def test_it_serves_the_page_until_ctrl_c(tmp_path):
    with demo(tmp_path, "--seconds", "3000") as process:
        url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        assert len(json.loads(fetch(f"{url}/overview.json"))["rows"]) == 3
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("Stopped.\n")
