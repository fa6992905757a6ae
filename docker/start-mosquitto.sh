#!/bin/sh
# Starts the broker of compose.yaml with one user, `plant`, whose password is $MQTT_PASSWORD.
set -eu
umask 077
printf 'plant:%s\n' "$MQTT_PASSWORD" >/mosquitto/passwords
mosquitto_passwd -U /mosquitto/passwords
chown mosquitto:mosquitto /mosquitto/passwords
cat /mosquitto/queues.conf - >/mosquitto/started.conf <<END
persistence_location /mosquitto/data/
password_file /mosquitto/passwords
listener 1883
END
exec mosquitto -c /mosquitto/started.conf
