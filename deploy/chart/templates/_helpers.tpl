{{/* Short enough for the longest suffix to fit in 63 characters. */}}
{{- define "laminate.fullname" -}}
{{- contains "laminate" .Release.Name | ternary .Release.Name (print .Release.Name "-laminate") | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "laminate.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "laminate" "app.kubernetes.io/instance" .Release.Name -}}
{{- merge $own .Values.commonLabels | toYaml -}}
{{- end }}

{{/* Takes a list: the root context, a component, and the namespace unless the object has none. */}}
{{- define "laminate.metadata" -}}
{{- $root := first . -}}
name: {{ include "laminate.fullname" $root }}-{{ index . 1 }}
{{- range slice . 2 }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- merge (dict "app.kubernetes.io/component" (index . 1)) (include "laminate.labels" $root | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- define "laminate.image" -}}
{{- $image := .Values.image -}}
{{- if regexMatch "[:@]" (base ($image.repository | default "")) -}}
{{- fail "image.repository ends in a tag or a digest: move that to image.tag or image.digest" -}}
{{- end -}}
{{- required "set image.repository: no Laminate image is published, so build one and push it to your registry" $image.repository -}}
:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "laminate.sourceNamespaces" -}}
{{- .Values.publisher.sourceNamespaces | default (list .Release.Namespace) | toJson -}}
{{- end }}

{{/* These three give "true" or nothing. A Roles-only release makes nothing cluster-wide unless it is told to. */}}
{{- define "laminate.hasWebhook" -}}
{{- $enabled := .Values.webhook.enabled -}}
{{- if kindIs "bool" $enabled | ternary $enabled (empty .Values.publisher.targetNamespaces) }}true{{ end -}}
{{- end }}

{{- define "laminate.hasGuard" -}}
{{- $enabled := .Values.guard.enabled -}}
{{- $fits := and (empty .Values.publisher.targetNamespaces) (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) -}}
{{- if kindIs "bool" $enabled | ternary $enabled $fits }}true{{ end -}}
{{- end }}

{{- define "laminate.hasGrants" -}}
{{- if and .Values.publisher.enabled .Values.publisher.grants }}true{{ end -}}
{{- end }}

{{/* Takes a label selector, and spells it as kubectl does. */}}
{{- define "laminate.selectorText" -}}
{{- $terms := list -}}
{{- range $key, $value := .matchLabels -}}
  {{- $terms = append $terms (print $key "=" $value) -}}
{{- end -}}
{{- range .matchExpressions -}}
  {{- $set := print .key " " (lower .operator) " (" (join "," .values) ")" -}}
  {{- $terms = append $terms (get (dict "Exists" .key "DoesNotExist" (print "!" .key)) .operator | default $set) -}}
{{- end -}}
{{- join "," $terms -}}
{{- end }}

{{/*
A role and its binding. Takes a dict: root, component, rules, and optionally namespace (without one
they are cluster-wide) and subjects (by default the component's service account).
*/}}
{{- define "laminate.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $name := print (include "laminate.fullname" .root) "-" .component -}}
{{- $metadata := include "laminate.metadata" (list .root .component .namespace | compact) -}}
{{- $account := dict "kind" "ServiceAccount" "name" $name "namespace" .root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- .subjects | default (list $account) | toYaml | nindent 2 }}
{{- end }}
