# The app. One label and one annotation give it the merged /etc/laminate/app.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
        laminate.dev/inject: "true"
      annotations:
        laminate.dev/stack: web
    spec:
      serviceAccountName: web
      automountServiceAccountToken: false # Only the agent gets a token.
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, "while cat /etc/laminate/app.yaml; do sleep 5; done"]
