# Written by `softsensor grafana`, which replaces this file.
apiVersion: 1
datasources:
- name: Soft sensors
  uid: softsensor
  type: influxdb
  access: proxy
  url: $INFLUX_URL
  jsonData:
    dbName: $INFLUX_BUCKET
    httpMode: POST
    httpHeaderName1: Authorization
  secureJsonData:
    httpHeaderValue1: Token $INFLUX_TOKEN
