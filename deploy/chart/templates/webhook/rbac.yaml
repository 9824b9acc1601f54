{{- if include "laminate.hasWebhook" . }}
{{- $values := .Values.webhook }}
{{- $own := dict "resourceNames" (list (print (include "laminate.fullname" .) "-webhook")) "verbs" (list "get" "update") }}
{{- $wide := list }}

{{- if not $values.certificate.issuerRef }}
  {{- $secret := merge (dict "apiGroups" (list "") "resources" (list "secrets")) $own }}
  {{- include "laminate.grant" (dict "root" . "component" "webhook" "namespace" .Release.Namespace "rules" (list $secret)) }}
  {{- $resources := list "mutatingwebhookconfigurations" (ternary "validatingwebhookconfigurations" "" $values.validate) | compact }}
  {{- $wide = append $wide (merge (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" $resources) $own) }}
{{- end }}
{{- if and $values.validate $values.warnConflicts }}
  {{- $wide = append $wide (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "list")) }}
{{- end }}
{{- with $wide }}
  {{- include "laminate.grant" (dict "root" $ "component" "webhook" "rules" .) }}
{{- end }}
{{- end }}
