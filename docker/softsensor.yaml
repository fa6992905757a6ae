# The daemon's configuration under compose.yaml. Replace the sensors, those of config/penicillin.yaml, with your own.

mqtt: {url: "mqtt://mosquitto:1883", username: plant, password: {env: MQTT_PASSWORD}}
influxdb: {url: "http://influxdb:8086", bucket: plant, org: plant, token: {env: INFLUX_TOKEN}}
http: {listen: "0.0.0.0:9464"}    # inside the container; compose.yaml offers it on loopback only

sensors:
  penicillin: &fermenter
    unit: g/L
    limits: [0, null]
    topic: "plant/{asset}/data"
    period: 30m
    batch: batch
    inputs:
      batch_age:
      temperature: {range: [273, 373]}
      ph: {range: [0, 14]}
      do: {range: [0, 120]}
      co2: {range: [0, null]}
      feed: {range: [0, null]}
    derived:
      fed: total(feed)
      co2_level: mean(co2, 4h)
    lab:
      topic: "plant/{asset}/lab"
      every: 12h
      delay: 4h
    model: {kind: gbrt}
  substrate:
    <<: *fermenter
  biomass:
    <<: *fermenter
