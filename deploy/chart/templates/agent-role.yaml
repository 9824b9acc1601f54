{{- /* It grants nothing until a namespace's admin binds it. A Roles-only release makes nothing cluster-wide. */}}
{{- if kindIs "bool" .Values.workloads.clusterRole | ternary .Values.workloads.clusterRole (and .Values.publisher.enabled (empty .Values.publisher.targetNamespaces)) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "laminate.metadata" (list . "agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
