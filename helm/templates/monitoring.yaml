{{- if .Values.monitoring.enabled }}
{{- $name := include "countersign.name" . }}
{{- $server := list . "server" }}
{{- $labels := merge (include "countersign.labels" $server | fromYaml) .Values.monitoring.labels | toJson }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{- include "countersign.selector" $server | nindent 6 }}
  podMetricsEndpoints: [{ port: metrics }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
