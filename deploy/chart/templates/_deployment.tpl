{{/*
A component's ServiceAccount, Deployment and PodDisruptionBudget. Takes a dict: root, component,
port (of the probes and metrics), args, and optionally env, ports, volumes and mounts.
*/}}
{{- define "laminate.deployment" -}}
{{- $root := .root -}}
{{- $values := index $root.Values .component -}}
{{- $metadata := include "laminate.metadata" (list $root .component $root.Release.Namespace) -}}
{{- $selector := dict "app.kubernetes.io/name" "laminate" "app.kubernetes.io/instance" $root.Release.Name "app.kubernetes.io/component" .component -}}
{{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .port) -}}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) -}}
{{- $logging := list (print "--log-level=" $root.Values.logging.level) (print "--log-format=" $root.Values.logging.format) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- (fromYaml $metadata).labels | toYaml | nindent 8 }}
      {{- with merge (dict) $values.podAnnotations (ternary $scrape (dict) $root.Values.metrics.annotations) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ (fromYaml $metadata).name }}
      enableServiceLinks: false
      {{- with $root.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- merge (deepCopy $values.scheduling) (dict "nodeSelector" (dict "kubernetes.io/os" "linux") "topologySpreadConstraints" (list $spread)) | toYaml | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .component }}
          image: {{ include "laminate.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.image.pullPolicy }}
          args:
            {{- concat (list .component) .args $logging $values.extraArgs | toYaml | nindent 12 }}
          {{- with .env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- prepend (.ports | default list) (dict "name" "http" "containerPort" .port) | toYaml | nindent 12 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if $values.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
