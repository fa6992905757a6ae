# Written by `softsensor grafana`, which replaces this file.
apiVersion: 1
providers:
- name: softsensor
  type: file
  folder: Soft sensors
  options:
    path: /etc/grafana/provisioning/dashboards/softsensor
