# Values for Grafana's chart, in a release named grafana. Its dashboard sidecar stays off.
podLabels:
  laminate.dev/inject: "true"
podAnnotations:
  laminate.dev/selector: grafana_dashboard=1
  laminate.dev/secrets: none # A selector would take Secrets too, which cannot be granted by name.
  laminate.dev/allow-empty: "true"
  laminate.dev/isolate: "true"
  laminate.dev/mount-path: /etc/dashboards
  laminate.dev/dir-per-layer: "true"
  laminate.dev/layout: folders
  laminate.dev/on-change: |
    medium:
      http:
        url: http://127.0.0.1:3000/api/admin/provisioning/dashboards/reload
        body: none
        login: {user: {secret: grafana/admin-user}, password: {secret: grafana/admin-password}}

dashboardProviders:
  laminate.yaml:
    apiVersion: 1
    providers:
      - name: laminate
        type: file
        options: {path: /etc/dashboards, foldersFromFilesStructure: true}
