"""compose.yaml as Docker Compose reads it. No container is started."""

import json
import subprocess
from pathlib import Path

import pytest

from softsensor.settings.loading import load_settings
from tests.servers import program

ROOT = Path(__file__).parents[2]
SECRETS = {name: f"secret-{name}" for name in ("MQTT_PASSWORD", "INFLUX_PASSWORD", "INFLUX_TOKEN", "GRAFANA_PASSWORD")}


def compose(environment):
    command = [program("docker-compose"), "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refusal = compose(SECRETS | {missing: ""})
    assert refusal.returncode and missing in refusal.stderr


def test_ports_are_on_loopback_and_the_parts_fit_together():
    services = json.loads(compose(SECRETS).stdout)["services"]
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind")
        secrets = {value for name, value in service["environment"].items() if "PASSWORD" in name or "TOKEN" in name}
        assert secrets <= set(SECRETS.values())

    settings = load_settings(ROOT / "docker/softsensor.yaml")
    daemon, influxdb, grafana = (services[name]["environment"] for name in ("softsensor", "influxdb", "grafana"))
    assert settings.sensors == load_settings(ROOT / "config/penicillin.yaml").sensors
    assert settings.mqtt.port == services[settings.mqtt.host]["ports"][0]["target"]
    assert daemon[settings.mqtt.password.env] == services["mosquitto"]["environment"]["MQTT_PASSWORD"]
    assert (
        daemon[settings.influxdb.token.env] == influxdb["DOCKER_INFLUXDB_INIT_ADMIN_TOKEN"] == grafana["INFLUX_TOKEN"]
    )
    assert settings.influxdb.bucket == influxdb["DOCKER_INFLUXDB_INIT_BUCKET"] == grafana["INFLUX_BUCKET"]
    assert (settings.influxdb.url, settings.influxdb.org) == (
        grafana["INFLUX_URL"],
        influxdb["DOCKER_INFLUXDB_INIT_ORG"],
    )
