apiVersion: v1
kind: Secret
metadata:
  name: prometheus-policy
  namespace: platform
  labels:
    laminate.dev/stack: prometheus
    laminate.dev/publish: "true"
  annotations:
    laminate.dev/to: monitoring
    laminate.dev/weight: "-10"
stringData:
  prometheus.yml: |
    global:
      scrape_interval: 30s
      external_labels:
        cluster: production
