# Lists are replaced whole by default. This base asks for scrape jobs to be merged by name instead.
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
      scrape_interval: 15s
    scrape_configs:
      - job_name: prometheus
        static_configs:
          - targets: ["localhost:9090"]
