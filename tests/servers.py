"""Real servers on free loopback ports, for the tests and the benchmarks."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from base64 import b64encode
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

FETCHED = Path(__file__).parents[1] / ".servers"
FOLDERS = [FETCHED / name for name in ("sbin", "bin", "compose/bin", "debian/start")]
PATH = os.pathsep.join([*map(str, FOLDERS), os.environ.get("PATH", ""), "/usr/sbin"])


class MissingProgram(Exception):
    pass


def program(name):
    if not (found := shutil.which(name, path=PATH)):
        raise MissingProgram(f"{name} is not installed; run tests/get-servers.sh")
    return found


# Below the ports that the system hands out, and in a stretch of this process's own, so none is taken before we use it.
PORTS = cycle(range(first := 20_000 + os.getpid() % 60 * 200, first + 200))


def free_port():
    for port in islice(PORTS, 200):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no free port")


def wait_for(condition, what="the condition", timeout=120):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)
    return found


def fetch(url, data=None, headers=None):
    with build_opener(ProxyHandler({})).open(Request(url, data, headers or {}), timeout=120) as answer:
        return answer.read().decode()


class Server:
    """It keeps its port and its data from `stop` to `start`. As a context manager it starts and stops."""

    scheme = "http"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self.process = None

    def command(self):
        raise NotImplementedError

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log)
        wait_for(self._listening, f"{type(self).__name__} to listen")

    def _listening(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} exited:\n{self.log}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, kill=False):
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(kill=True)


class Mosquitto(Server):
    """`settings` are lines of mosquitto.conf; "" gives the broker's own defaults."""

    scheme = "mqtt"

    def __init__(self, folder, settings="persistence true\nmax_queued_messages 1000000"):
        super().__init__(folder)
        self.settings = settings

    def command(self):
        path = self.folder / "mosquitto.conf"
        path.write_text(
            f"user {getpass.getuser()}\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{self.settings}\n"
        )
        return [program("mosquitto"), "-c", path]


class InfluxDb(Server):
    """InfluxDB 1.x with the database `plant`. With `login=(user, password)` it demands them."""

    database = "plant"

    def __init__(self, folder, login=None):
        super().__init__(folder)
        self.login = login
        self.headers = {"Authorization": f"Basic {b64encode(':'.join(login).encode()).decode()}"} if login else {}

    def command(self):
        path = self.folder / "influxdb.conf"
        path.write_text(
            f'reporting-disabled = true\nreporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{self.folder}/meta"\n'
            f'[data]\ndir = "{self.folder}/data"\nwal-dir = "{self.folder}/wal"\nquery-log-enabled = false\n'
            "[monitor]\nstore-enabled = false\n"
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false\n'
            f"auth-enabled = {json.dumps(bool(self.login))}\n"
        )
        return [program("influxd"), "-config", path]

    def start(self):
        new = not (self.folder / "meta").exists()
        super().start()
        if new and self.login:
            self.query("CREATE USER {} WITH PASSWORD '{}' WITH ALL PRIVILEGES".format(*self.login))
        if new:
            self.query(f"CREATE DATABASE {self.database}")

    def query(self, text):
        """One dict per row, with its series' tags, and `time` in milliseconds."""
        form = urlencode({"db": self.database, "epoch": "ms", "q": text}).encode()
        (result,) = json.loads(fetch(f"{self.url}/query", form, self.headers))["results"]
        if "error" in result:
            raise RuntimeError(f"{text}: {result['error']}")
        return [
            series.get("tags", {}) | dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", [])
            for row in series.get("values", [])
        ]


class VictoriaMetrics(Server):
    """An independent server that takes InfluxDB's v2 write API."""

    def command(self):
        return [
            program("victoria-metrics"),
            f"-httpListenAddr=127.0.0.1:{self.port}",
            f"-storageDataPath={self.folder}/data",
            "-retentionPeriod=100y",
        ]

    def series(self, name):
        """Each series of `<measurement>_<field>`, as dicts with `metric`, `timestamps` and `values`."""
        fetch(f"{self.url}/internal/force_flush")
        exported = fetch(f"{self.url}/api/v1/export", urlencode({"match[]": name}).encode())
        return [json.loads(line) for line in exported.splitlines()]
