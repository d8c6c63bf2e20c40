{{- $name := include "countersign.name" . }}
{{- $server := list . "server" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "countersign.labels" $server | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "countersign.selector" $server | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels: {{- include "countersign.labels" $server | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $name }} }
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .Values.autoscaling.cpuPercent }} }
  behavior:
    # Each pod that goes hands all its gateways to the others.
    scaleDown:
      policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
{{- end }}
