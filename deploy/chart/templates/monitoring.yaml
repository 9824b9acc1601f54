{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $extra := dict "labels" .Values.alerts.labels }}
  {{- merge (include "laminate.metadata" (list . "alerts" .Release.Namespace) | fromYaml) $extra | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- /* Grafana's chart finds dashboards by this label, unless it was given another. */}}
  {{- $extra := dict "labels" (.Values.dashboard.labels | default (dict "grafana_dashboard" "1")) }}
  {{- merge (include "laminate.metadata" (list . "dashboard" .Release.Namespace) | fromYaml) $extra | toYaml | nindent 2 }}
data:
  laminate.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
