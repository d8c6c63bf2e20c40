{{- if .Values.witness.enabled }}
{{- $name := printf "%s-witness" (include "countersign.name" .) }}
{{- $witness := list . "witness" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "countersign.labels" $witness | nindent 4 }}
spec:
  selector: {{- include "countersign.selector" $witness | nindent 4 }}
  ports: [{ name: http, port: 7380, targetPort: http }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "countersign.labels" $witness | nindent 4 }}
spec:
  # A second copy could cosign a second history.
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "countersign.selector" $witness | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.labels" $witness | nindent 8 }}
    spec:
      {{- include "countersign.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      initContainers:
        - name: init
          {{- include "countersign.container" . | nindent 10 }}
          command: [sh, -c, 'test -d "$1" || countersign witness init --state "$1" --name "$2"', init]
          args: [/var/lib/countersign/witness, {{ required "set witness.name" .Values.witness.name | quote }}]
          volumeMounts: [{ name: state, mountPath: /var/lib/countersign }]
      containers:
        - name: witness
          {{- include "countersign.container" . | nindent 10 }}
          args:
            - witness
            - --state=/var/lib/countersign/witness
            - --listen=0.0.0.0:7380
            {{- range .Values.witness.trustFiles }}
            - {{ printf "--trust=/etc/countersign/%s" . | quote }}
            {{- else }}
            {{- fail "set witness.trustFiles" }}
            {{- end }}
          env: [{ name: COUNTERSIGN_LOG_FORMAT, value: json }]
          ports: [{ name: http, containerPort: 7380 }]
          readinessProbe: { httpGet: { path: /healthz, port: http } }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          resources: { requests: { cpu: 20m, memory: 64Mi }, limits: { memory: 256Mi } }
          volumeMounts:
            - { name: state, mountPath: /var/lib/countersign }
            - { name: trust, mountPath: /etc/countersign, readOnly: true }
      volumes:
        - name: trust
          configMap: { name: {{ required "set witness.trustConfigMap" .Values.witness.trustConfigMap | quote }} }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.witness.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: 1Gi } }
{{- end }}
