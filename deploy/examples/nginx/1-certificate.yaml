# The platform's certificate. Make a TLS Secret of your own first, or let cert-manager make it:
#
#   kubectl create secret tls edge-tls --namespace platform --cert tls.crt --key tls.key
#
# This manifest then adds only the marks that publish it, so whoever owns the data can go on rotating it.
apiVersion: v1
kind: Secret
metadata:
  name: edge-tls
  namespace: platform
  labels:
    laminate.dev/stack: nginx
    laminate.dev/publish: "true"
  annotations:
    laminate.dev/to: edge
    laminate.dev/dir: tls
    laminate.dev/mode: "0400"
type: kubernetes.io/tls
