apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-cart
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-pay
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-search
