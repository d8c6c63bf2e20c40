{{- $name := include "countersign.name" . }}
{{- $server := list . "server" }}
# The server learns each host from its client certificate, so nothing on the way may end TLS.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-ingest
  labels: {{- include "countersign.labels" $server | nindent 4 }}
  annotations: {{ toJson .Values.ingest.service.annotations }}
spec:
  type: {{ if .Values.ingest.tlsRouteParents }}ClusterIP{{ else }}{{ .Values.ingest.service.type }}{{ end }}
  selector: {{- include "countersign.selector" $server | nindent 4 }}
  ports: [{ name: tcp-ingest, port: {{ .Values.ingest.service.port }}, targetPort: ingest, appProtocol: tcp }]
{{- with .Values.ingest.tlsRouteParents }}
---
apiVersion: gateway.networking.k8s.io/{{ ternary "v1" "v1alpha2" ($.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/TLSRoute") }}
kind: TLSRoute
metadata:
  name: {{ $name }}-ingest
  labels: {{- include "countersign.labels" $server | nindent 4 }}
spec:
  parentRefs: {{ toJson . }}
  hostnames: [{{ regexReplaceAll ":[0-9]+$" $.Values.ingest.address "" | quote }}]
  rules:
    - backendRefs: [{ name: {{ $name }}-ingest, port: {{ $.Values.ingest.service.port }} }]
{{- end }}
