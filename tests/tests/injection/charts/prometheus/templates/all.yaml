apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus-server}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus-server}
data:
  prometheus.yml: {{ dict "global" .Values.server.global "remote_write" .Values.server.remoteWrite "rule_files" (list "/etc/config/rules") | toYaml | quote }}
  rules: "{}"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus-server}
spec:
  selector: {matchLabels: {app: prometheus-server}}
  template:
    metadata:
      labels: {{ merge (dict "app" "prometheus-server") .Values.server.podLabels | toJson }}
      annotations: {{ toJson .Values.server.podAnnotations }}
    spec:
      serviceAccountName: prometheus-server
      securityContext: {runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534, runAsNonRoot: true}
      containers:
        - name: prometheus-server
          image: {{ .Values.server.image.repository }}:{{ .Values.server.image.tag }}
          args:
            - --config.file=/etc/config/prometheus.yml
            - --storage.tsdb.path=/data
            - --web.enable-lifecycle
            {{- range $flag, $value := .Values.server.extraArgs }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
          readinessProbe: {tcpSocket: {port: 9090}, periodSeconds: 1}
          volumeMounts:
            - {name: config-volume, mountPath: /etc/config}
            - {name: storage-volume, mountPath: /data, subPath: ""}
            {{- range .Values.server.extraSecretMounts }}
            - {{ omit . "secretName" | toJson }}
            {{- end }}
      volumes:
        - {name: config-volume, configMap: {name: prometheus-server}}
        - {name: storage-volume, emptyDir: {}}
        {{- range .Values.server.extraSecretMounts }}
        - {name: {{ .name }}, secret: {secretName: {{ .secretName }}}}
        {{- end }}
