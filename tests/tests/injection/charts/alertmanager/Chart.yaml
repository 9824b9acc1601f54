apiVersion: v2
name: alertmanager
description: Has the volumes, mounts and values of the public chart of this name, and nothing else
version: 0.0.0
