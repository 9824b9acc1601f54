{{- $listed := dict }}
{{- range .Values.workloads.namespaces }}
{{- $entry := kindIs "string" . | ternary (dict "name" .) . }}
{{- /* Both would have one name, so one's accounts could end up with the other's Secrets. */}}
{{- if hasKey $listed $entry.name }}
  {{- fail (print "workloads.namespaces lists " $entry.name " twice: keep one entry, or give each workload its own Role with laminate rbac") }}
{{- end }}
{{- $_ := set $listed $entry.name true }}
{{- $secrets := $entry.secrets | default "none" }}
{{- $watch := dict "apiGroups" (list "") "verbs" (list "list" "watch") }}
{{- $create := dict "apiGroups" (list "") "verbs" (list "create") }}

{{- $rules := list (merge (dict "resources" (list "configmaps")) $watch) }}
{{- if kindIs "slice" $secrets }}
  {{- $rules = append $rules (merge (dict "resources" (list "secrets") "resourceNames" $secrets) $watch) }}
{{- else if eq $secrets "all" }}
  {{- $rules = append $rules (merge (dict "resources" (list "secrets")) $watch) }}
{{- end }}
{{- if $entry.evict }}
  {{- $rules = append $rules (dict "apiGroups" (list "policy") "resources" (list "poddisruptionbudgets") "verbs" (list "list")) }}
  {{- $rules = append $rules (merge (dict "resources" (list "pods/eviction")) $create) }}
{{- end }}
{{- if dig "events" true $entry }}
  {{- $rules = append $rules (merge (dict "resources" (list "events")) $create) }}
{{- end }}

{{- $subjects := list }}
{{- range $entry.serviceAccounts }}
  {{- $subjects = append $subjects (dict "kind" "ServiceAccount" "name" . "namespace" $entry.name) }}
{{- else }}
  {{- $subjects = list (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" (print "system:serviceaccounts:" $entry.name)) }}
{{- end }}
{{- include "laminate.grant" (dict "root" $ "component" "agent" "namespace" $entry.name "rules" $rules "subjects" $subjects) }}
{{- end }}
