{{- define "countersign.config" -}}
{{- with .Values -}}
{{- if not (or .rootKeySecret.name .vault.url) }}{{ fail "set rootKeySecret.name or vault.url" }}{{ end -}}
{{- if eq (empty .mirror.url) (empty .mirror.claim) }}{{ fail "set one of mirror.url and mirror.claim" }}{{ end -}}
prepared_statements = {{ .database.preparedStatements }}
{{- if .rootKeySecret.name }}
root_key_file = "root.key"
{{- end }}
mirror = {{ .mirror.url | default "/var/lib/countersign/mirror" | toJson }}
drain = "{{ .drainSeconds }}s"

[api]
listen = "0.0.0.0:8080"
url = {{ required "set api.url" .api.url | toJson }}

[ingest]
listen = "0.0.0.0:8443"
address = {{ required "set ingest.address" .ingest.address | toJson }}

[metrics]
listen = "0.0.0.0:9464"
{{- if .vault.url }}

[vault]
url = {{ toJson .vault.url }}
key = {{ toJson .vault.key }}
mount = {{ toJson .vault.mount }}
token_file = "{{ if .vault.tokenSecret.name }}vault-token{{ else }}/vault/secrets/token{{ end }}"
{{- if .vault.namespace }}
namespace = {{ toJson .vault.namespace }}
{{- end }}
{{- if .vault.caSecret.name }}
ca_file = "vault-ca.crt"
{{- end }}
{{- end }}
{{- range $at, $collector := .otlp }}

[[otlp]]
name = {{ toJson .name }}
tenant = {{ toJson .tenant }}
url = {{ toJson .url }}
{{- with .format }}
format = {{ toJson . }}
{{- end }}
{{- if .headersSecret }}
headers_file = "otlp-{{ $at }}.headers"
{{- end }}
{{- end }}
{{- range .witnesses }}

[[witnesses]]
url = {{ toJson .url }}
key = {{ toJson .key }}
{{- with .monitoring_url }}
monitoring_url = {{ toJson . }}
{{- end }}
{{- end }}
{{- if and .witness.enabled .witness.key }}

[[witnesses]]
url = "http://{{ include "countersign.name" $ }}-witness:7380"
key = {{ toJson .witness.key }}
{{- end }}

{{ .extraConfig }}
{{- end -}}
{{- end -}}
