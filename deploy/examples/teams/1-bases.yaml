# Each base says by which key the shared lists merge. A scope names items by that key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prometheus-base
  namespace: monitoring
  labels:
    laminate.dev/stack: prometheus
  annotations:
    laminate.dev/merge: |
      prometheus.yml:
        lists:
          scrape_configs: {by: job_name}
data:
  prometheus.yml: |
    global:
      scrape_interval: 30s
    rule_files: ["/etc/laminate/*.rules.yml"]
    alerting:
      alertmanagers:
        - static_configs:
            - targets: ["alertmanager:9093"]
    scrape_configs:
      - job_name: prometheus
        static_configs:
          - targets: ["localhost:9090"]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: alertmanager-base
  namespace: monitoring
  labels:
    laminate.dev/stack: alertmanager
  annotations:
    laminate.dev/merge: |
      alertmanager.yml:
        lists:
          receivers: {by: name}
          route.routes: {by: receiver}
data:
  alertmanager.yml: |
    route:
      receiver: platform
      routes: []
    receivers:
      - name: platform
