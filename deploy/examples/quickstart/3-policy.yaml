# The platform's policy, written once. The publisher copies it to each namespace named in `to`.
apiVersion: v1
kind: Secret
metadata:
  name: web-policy
  namespace: platform
  labels:
    laminate.dev/stack: web
    laminate.dev/publish: "true"
  annotations:
    laminate.dev/to: shop
    laminate.dev/weight: "-10"
stringData:
  app.yaml: |
    log:
      level: warn
    tls:
      min_version: "1.3"
