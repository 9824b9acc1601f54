# All that a team writes: ConfigMaps in its own namespace, with a label that the platform has chosen.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scrape
  namespace: team-cart
  labels:
    monitoring.example.com/for: prometheus
data:
  prometheus.yml: |
    scrape_configs:
      - job_name: team-cart/api
        static_configs:
          - targets: ["api.team-cart:8080"]
  team-cart.api.rules.yml: |
    groups:
      - name: api
        rules:
          - alert: ApiDown
            expr: up{job="team-cart/api"} == 0
            labels: {team: team-cart}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: routes
  namespace: team-cart
  labels:
    monitoring.example.com/for: alertmanager
data:
  alertmanager.yml: |
    route:
      routes:
        - receiver: team-cart/chat
          matchers: [team=team-cart]
          continue: true
    receivers:
      - name: team-cart/chat
        webhook_configs:
          - url: http://chat.team-cart:8080/alerts
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scrape
  namespace: team-pay
  labels:
    monitoring.example.com/for: prometheus
data:
  prometheus.yml: |
    scrape_configs:
      - job_name: team-pay/api
        static_configs:
          - targets: ["api.team-pay:8080"]
  team-pay.api.rules.yml: |
    groups:
      - name: api
        rules:
          - alert: ApiDown
            expr: up{job="team-pay/api"} == 0
            labels: {team: team-pay}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: routes
  namespace: team-pay
  labels:
    monitoring.example.com/for: alertmanager
data:
  alertmanager.yml: |
    route:
      routes:
        - receiver: team-pay/chat
          matchers: [team=team-pay]
          continue: true
    receivers:
      - name: team-pay/chat
        webhook_configs:
          - url: http://chat.team-pay:8080/alerts
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scrape
  namespace: team-search
  labels:
    monitoring.example.com/for: prometheus
data:
  prometheus.yml: |
    scrape_configs:
      - job_name: team-search/api
        static_configs:
          - targets: ["api.team-search:8080"]
  team-search.api.rules.yml: |
    groups:
      - name: api
        rules:
          - alert: ApiDown
            expr: up{job="team-search/api"} == 0
            labels: {team: team-search}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: routes
  namespace: team-search
  labels:
    monitoring.example.com/for: alertmanager
data:
  alertmanager.yml: |
    route:
      routes:
        - receiver: team-search/chat
          matchers: [team=team-search]
          continue: true
    receivers:
      - name: team-search/chat
        webhook_configs:
          - url: http://chat.team-search:8080/alerts
