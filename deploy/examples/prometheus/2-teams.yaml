# Two teams, each with its own object. Equal weights conflict only where they disagree.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scrape-checkout
  namespace: monitoring
  labels:
    laminate.dev/stack: prometheus
  annotations:
    laminate.dev/weight: "10"
data:
  prometheus.yml: |
    scrape_configs:
      - job_name: checkout
        static_configs:
          - targets: ["localhost:8081"]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scrape-search
  namespace: monitoring
  labels:
    laminate.dev/stack: prometheus
  annotations:
    laminate.dev/weight: "10"
data:
  prometheus.yml: |
    scrape_configs:
      - job_name: search
        static_configs:
          - targets: ["localhost:8082"]
