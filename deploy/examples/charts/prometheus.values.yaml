# Values for prometheus-community's prometheus chart, behind a login.
server:
  podLabels:
    laminate.dev/inject: "true"
  podAnnotations:
    laminate.dev/stack: prometheus
    laminate.dev/require: policy/pace
    laminate.dev/adopt: config-volume
    laminate.dev/values: |
      prometheus.yml:remote_write[0].basic_auth.password: upload/password
    laminate.dev/on-change: |
      medium:
        http:
          url: http://127.0.0.1:9090/-/reload
          login: {user: admin, password: {secret: prometheus-web/password}}

  remoteWrite:
    - url: https://metrics.example.com/api/v1/write
      basic_auth: {username: shop}

  # The Secret has Prometheus's web.yml, with the password's hash, and the password itself.
  extraArgs:
    web.config.file: /etc/web/web.yml
  extraSecretMounts:
    - {name: web, secretName: prometheus-web, mountPath: /etc/web, readOnly: true}
  tcpSocketProbeEnabled: true

# The agent reloads it.
configmapReload:
  prometheus:
    enabled: false
