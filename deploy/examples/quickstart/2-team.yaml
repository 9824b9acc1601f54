# The team's changes. The lower weight wins, so this beats the base and loses to the policy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-team
  namespace: shop
  labels:
    laminate.dev/stack: web
  annotations:
    laminate.dev/weight: "10"
data:
  app.yaml: |
    server:
      workers: 8
    log:
      level: debug
