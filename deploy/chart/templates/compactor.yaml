{{- $compactor := .Values.compactor }}
{{- $shared := dict "root" . "role" $compactor }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-compactor
  labels: {{- include "silt.compactors" . | nindent 4 }}
spec:
  replicas: {{ int $compactor.replicas }}
  selector:
    matchLabels: {{- include "silt.compactors" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "silt.compactors" . | nindent 8 }}
      annotations: {{ toJson $compactor.podAnnotations }}
    spec:
      {{- include "silt.pod" $shared | nindent 6 }}
      containers:
        - name: compactor
          {{- include "silt.container" $shared | nindent 10 }}
          args:
            - compactor
            - --http=:8080
            {{- with include "silt.logArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- if not (kindIs "invalid" $compactor.undeleteWindow) }}
            - --undelete-window={{ $compactor.undeleteWindow }}
            {{- end }}
            {{- range $compactor.args }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "silt.env" $shared | nindent 12 }}
          ports:
            - { name: http, containerPort: 8080 }
          volumeMounts:
            - { name: postgres, mountPath: /etc/silt/postgres, readOnly: true }
            - { name: keys, mountPath: /tmp }
      volumes:
        # Merges keep the segments that they download here, and key compaction the keys that do not fit in its memory.
        - { name: keys, emptyDir: {} }
        - name: postgres
          secret: { secretName: {{ quote .Values.postgres.secret }} }
