{{- if .Values.metrics.podMonitor.enabled }}
{{- $extra := dict "labels" .Values.metrics.podMonitor.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "laminate.metadata" (list . "services" .Release.Namespace) | fromYaml) $extra | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: laminate
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "laminate.metadata" (list . "agents" .Release.Namespace) | fromYaml) $extra | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    any: true
  # By port and not by label, since a pod with the pasted snippet has no label of ours.
  selector: {}
  podMetricsEndpoints:
    - port: laminate
    - port: laminate-2
    - port: laminate-3
{{- end }}
