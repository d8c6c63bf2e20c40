{{- $name := include "countersign.name" . }}
{{- $server := list . "server" }}
{{- $witness := list . "witness" }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "countersign.labels" $server | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "countersign.selector" $server | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{ port: ingest }]
    - ports: [{ port: api }]
      from: {{ toJson .apiFrom }}
    - ports: [{ port: metrics }]
      from: {{ .metricsFrom | default (list (dict "podSelector" dict)) | toJson }}
  {{- if .egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - podSelector:
            matchLabels: {{- include "countersign.selector" $witness | nindent 14 }}
    {{- toYaml .egress | nindent 4 }}
  {{- end }}
{{- if $.Values.witness.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-witness
  labels: {{- include "countersign.labels" $witness | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "countersign.selector" $witness | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: http }]
      from:
        - podSelector:
            matchLabels: {{- include "countersign.selector" $server | nindent 14 }}
{{- end }}
{{- end }}
{{- end }}
