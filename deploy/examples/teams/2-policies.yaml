# A scope bounds which items a team may write. These schemas bound what an item may do.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prometheus-bounds
  namespace: platform
  labels:
    laminate.dev/stack: prometheus
    laminate.dev/publish: "true"
  annotations:
    laminate.dev/to: monitoring
    laminate.dev/weight: "-10"
    laminate.dev/schema: prometheus.yml=schema.yaml
data:
  schema.yaml: |
    properties:
      scrape_configs:
        type: array
        items:
          $ref: "#/$defs/no-files"
          properties:
            scrape_interval: {enum: [15s, 30s, 1m, 5m]}
            sample_limit: {type: integer, minimum: 1, maximum: 100000}
    $defs:
      no-files:
        description: a setting that names a file could send the pod's token, or any of its files, to a team's own server
        patternProperties: {"_file$": false, "^files$": false}
        additionalProperties: {$ref: "#/$defs/no-files"}
        items: {$ref: "#/$defs/no-files"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: alertmanager-bounds
  namespace: platform
  labels:
    laminate.dev/stack: alertmanager
    laminate.dev/publish: "true"
  annotations:
    laminate.dev/to: monitoring
    laminate.dev/weight: "-10"
    laminate.dev/schema: alertmanager.yml=schema.yaml
data:
  schema.yaml: |
    properties:
      receivers: {$ref: "#/$defs/no-files"}
      route:
        properties:
          routes:
            type: array
            items:
              description: "give each route matchers and `continue: true`, so that it takes no alert from another team, and no routes of its own"
              required: [matchers, continue]
              properties:
                matchers: {type: array, minItems: 1}
                continue: {const: true}
                routes: false
    $defs:
      no-files:
        description: a setting that names a file could send the pod's token, or any of its files, to a team's own server
        patternProperties: {"_file$": false, "^files$": false}
        additionalProperties: {$ref: "#/$defs/no-files"}
        items: {$ref: "#/$defs/no-files"}
