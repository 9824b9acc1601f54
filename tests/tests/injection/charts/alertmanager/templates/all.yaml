apiVersion: v1
kind: ServiceAccount
metadata: {name: alertmanager}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: alertmanager}
data:
  alertmanager.yml: {{ toYaml .Values.config | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: alertmanager}
spec:
  serviceName: alertmanager
  selector: {matchLabels: {app: alertmanager}}
  template:
    metadata:
      labels: {{ merge (dict "app" "alertmanager") .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: alertmanager
      securityContext: {fsGroup: 65534}
      containers:
        - name: alertmanager
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          securityContext: {runAsUser: 65534, runAsGroup: 65534, runAsNonRoot: true}
          args:
            - --storage.path=/alertmanager
            - --config.file=/etc/alertmanager/alertmanager.yml
            {{- range $flag, $value := .Values.extraArgs }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
          readinessProbe: {tcpSocket: {port: 9093}, periodSeconds: 1}
          volumeMounts:
            - {name: config, mountPath: /etc/alertmanager}
            - {name: storage, mountPath: /alertmanager}
      volumes:
        - {name: config, configMap: {name: alertmanager}}
        - {name: storage, emptyDir: {}}
