# What the agent in pod.yaml needs. Put in your service account. Written by deploy/generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: laminate-web
rules:
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: laminate-web
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: laminate-web
subjects:
  - kind: ServiceAccount
    name: web
