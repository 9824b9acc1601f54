apiVersion: v2
name: laminate
description: One merged, always-current set of config files for a Kubernetes workload
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on from 1.29. The guard needs 1.30.
kubeVersion: ">=1.29.0-0"
