{{- if include "laminate.hasWebhook" . }}
{{- $values := .Values.webhook }}
{{- $certificate := $values.certificate }}
{{- $metadata := include "laminate.metadata" (list . "webhook" .Release.Namespace) }}
{{- $name := (fromYaml $metadata).name }}
{{- $host := print $name "." .Release.Namespace ".svc" }}
{{- $args := list }}
{{- $volumes := list }}
{{- $mounts := list }}

{{- if $certificate.issuerRef }}
  {{- $args = list "--cert-dir=/etc/laminate/tls" }}
  {{- $volumes = list (dict "name" "tls" "secret" (dict "secretName" (print $name "-tls"))) }}
  {{- $mounts = list (dict "name" "tls" "mountPath" "/etc/laminate/tls" "readOnly" true) }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- $metadata | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $host }}]
  duration: {{ $certificate.duration }}
  renewBefore: {{ $certificate.renewBefore }}
  issuerRef:
    {{- toYaml $certificate.issuerRef | nindent 4 }}
{{- else }}
  {{- $args = list
    (print "--cert-secret=" $name)
    (print "--cert-host=" $host)
    (print "--cert-duration=" $certificate.duration)
    (print "--cert-renew-before=" $certificate.renewBefore)
    (print "--mutating-configuration=" $name) }}
  {{- if $values.validate }}
    {{- $args = append $args (print "--validating-configuration=" $name) }}
  {{- end }}
# Made empty and filled by the webhook, because RBAC cannot limit `create` to one name.
apiVersion: v1
kind: Secret
metadata:
  {{- $metadata | nindent 2 }}
{{- end }}

{{- if and $values.validate .Values.publisher.enabled }}
  {{- $args = append $args (print "--source-namespace=" (include "laminate.sourceNamespaces" . | fromJsonArray | join ",")) }}
{{- end }}
{{- if include "laminate.hasGrants" . }}
  {{- $args = append $args "--granted" }}
{{- end }}
{{- if $values.warnConflicts }}
  {{- $args = append $args "--warn-conflicts" }}
{{- end }}
{{- with $values.agent.resources }}
  {{- $args = append $args (print "--agent-resources=" (toJson .)) }}
{{- end }}
{{- with $values.agent.pullSecrets }}
  {{- $args = append $args (print "--image-pull-secret=" (join "," .)) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: laminate
    app.kubernetes.io/instance: {{ quote .Release.Name }}
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
{{- /* The image is a variable and not a flag so that kustomize can replace it. */}}
{{- include "laminate.deployment" (dict "root" . "component" "webhook" "port" 9756 "args" $args "volumes" $volumes "mounts" $mounts
  "env" (list (dict "name" "LAMINATE_IMAGE" "value" (include "laminate.image" .)))
  "ports" (list (dict "name" "https" "containerPort" 9757))) }}
{{- end }}
