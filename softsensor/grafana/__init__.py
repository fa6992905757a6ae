"""Grafana's provisioning folder for a configuration: a data source, dashboards and alert rules."""

import json
from typing import Any

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from softsensor.grafana.alerts import rules
from softsensor.grafana.dashboards import daemon_board, fleet_board, sensor_board
from softsensor.grafana.queries import SOURCE, Database
from softsensor.settings.root import Settings
from softsensor.settings.services import InfluxDb

FOLDER = "Soft sensors"
BOARDS = "dashboards/softsensor"
INSTALLED = "/etc/grafana/provisioning"
DATA_SOURCE = "datasources/softsensor.yaml"


def provisioning(settings: Settings) -> dict[str, str]:
    """Each file's text, by its path. No secret is read: they come from Grafana's environment."""
    influxdb = settings.influxdb
    database, with_inputs = Database(influxdb.retention_policy if influxdb else None), not influxdb or influxdb.inputs
    boards = [sensor_board(name, sensor, database, with_inputs) for name, sensor in settings.sensors.items()]
    built = [board.build() for board in (fleet_board(database), daemon_board(database), *boards)]
    provider = {"name": "softsensor", "type": "file", "folder": FOLDER, "options": {"path": f"{INSTALLED}/{BOARDS}"}}
    group = {"orgId": 1, "name": "softsensor", "folder": FOLDER, "interval": "1m", "rules": rules(database)}
    return {
        DATA_SOURCE: _yaml(datasources=[_data_source(influxdb)]),
        "dashboards/softsensor.yaml": _yaml(providers=[provider]),
        "alerting/softsensor.yaml": _yaml(groups=[group]),
        **{f"{BOARDS}/{board.uid}.json": json.dumps(board, cls=JSONEncoder, indent=1) + "\n" for board in built},
    }


def _yaml(**content: object) -> str:
    plain = json.loads(json.dumps({"apiVersion": 1, **content}, cls=JSONEncoder))
    heading = "# Written by `softsensor grafana`, which replaces this file.\n"
    return heading + yaml.safe_dump(plain, sort_keys=False, width=1000)


def _data_source(influxdb: InfluxDb | None) -> dict[str, Any]:
    """With no `influxdb` section, Grafana's environment names the server too."""
    source: dict[str, Any] = {"name": FOLDER, "uid": SOURCE.uid, "type": "influxdb", "access": "proxy"}
    source["url"] = _literal(influxdb.url) if influxdb else "$INFLUX_URL"
    name = _literal(influxdb.database or influxdb.bucket or "") if influxdb else "$INFLUX_BUCKET"
    plain: dict[str, object] = {"dbName": name, "httpMode": "POST"}
    secret = {}
    if not influxdb or influxdb.token:
        plain["httpHeaderName1"], secret["httpHeaderValue1"] = "Authorization", "Token $INFLUX_TOKEN"
    elif influxdb.username is not None:
        source["user"], secret["password"] = _literal(influxdb.username), "$INFLUX_PASSWORD"
    if influxdb and not influxdb.tls.verify:
        plain["tlsSkipVerify"] = True
    if influxdb and influxdb.tls.ca:
        plain["tlsAuthWithCACert"], secret["tlsCACert"] = True, "$INFLUX_CA"
    if influxdb and influxdb.tls.certificate:
        plain["tlsAuth"], secret["tlsClientCert"], secret["tlsClientKey"] = True, "$INFLUX_CERTIFICATE", "$INFLUX_KEY"
    return source | {"jsonData": plain, "secureJsonData": secret}


def _literal(text: str) -> str:
    return text.replace("$", "$$")
