{{- $name := include "countersign.name" . }}
{{- $server := list . "server" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-api
  labels: {{- include "countersign.labels" $server | nindent 4 }}
spec:
  selector: {{- include "countersign.selector" $server | nindent 4 }}
  ports: [{ name: http, port: 80, targetPort: api }]
{{- with .Values.api.ingress }}
{{- if .enabled }}
{{- $host := (urlParse $.Values.api.url).hostname | quote }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}-api
  labels: {{- include "countersign.labels" $server | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls: [{ hosts: [{{ $host }}], secretName: {{ quote .tlsSecret }} }]
  rules:
    - host: {{ $host }}
      http:
        paths:
          - { path: /, pathType: Prefix, backend: { service: { name: {{ $name }}-api, port: { name: http } } } }
{{- end }}
{{- end }}
