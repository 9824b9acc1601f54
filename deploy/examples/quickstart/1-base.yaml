# The app's defaults. A ConfigMap with no weight is a base: every other layer beats it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-base
  namespace: shop
  labels:
    laminate.dev/stack: web
data:
  app.yaml: |
    server:
      port: 8080
      workers: 2
    log:
      level: info
    tls:
      min_version: "1.2"
