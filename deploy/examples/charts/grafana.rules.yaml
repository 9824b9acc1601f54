# The publisher's rules that bring every team's dashboards to Grafana.
version: 1
publications:
  - source: {kind: ConfigMap, namespaces: ["team-*"], selector: grafana_dashboard=1}
    to: monitoring
    labels: {grafana_dashboard: "1"}
    # With a stack, the publisher checks each file, and tells its team of a broken one.
    stack: dashboards
    weight: 100
