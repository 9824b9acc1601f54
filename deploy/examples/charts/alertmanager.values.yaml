# Values for prometheus-community's alertmanager chart.
podLabels:
  laminate.dev/inject: "true"
podAnnotations:
  laminate.dev/stack: alertmanager
  laminate.dev/require: policy/paging
  laminate.dev/adopt: config
  laminate.dev/values: |
    alertmanager.yml:receivers[name=pager].pagerduty_configs[0].routing_key: pager/key
  laminate.dev/check: amtool check-config /etc/alertmanager/alertmanager.yml
  laminate.dev/reload-url: http://127.0.0.1:9093/-/reload

config:
  route:
    receiver: pager
  receivers:
    - name: pager
      pagerduty_configs:
        - severity: critical
