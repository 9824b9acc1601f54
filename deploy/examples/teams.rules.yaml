# The publisher's rules for the example in teams/.
version: 1
publications:
  - source:
      kind: ConfigMap
      namespaces: ["team-*"]
      selector: monitoring.example.com/for=prometheus
    to: monitoring
    stack: prometheus
    weight: 10
    scope:
      - "prometheus.yml:scrape_configs[{namespace}/*]"
      - "{namespace}.*.rules.yml"
    per-namespace: {layers: 20, bytes: 2Mi}
  - source:
      kind: ConfigMap
      namespaces: ["team-*"]
      selector: monitoring.example.com/for=alertmanager
    to: monitoring
    as: "alerts.{namespace}.{name}"
    stack: alertmanager
    weight: 10
    scope:
      - "alertmanager.yml:receivers[{namespace}/*]"
      - "alertmanager.yml:route.routes[{namespace}/*]"
    per-namespace: {layers: 5, bytes: 100Ki}
