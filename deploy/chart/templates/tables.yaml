{{- /* The values of an older release, which an upgrade may reuse, have no tables. */}}
{{- if (.Values.tables).replicas }}
{{- $tables := mergeOverwrite (dict "resources" dict "podAnnotations" dict) .Values.tables }}
{{- $shared := dict "root" . "role" $tables }}
{{- $labels := printf "%s\napp.kubernetes.io/component: tables" (include "silt.selector" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-tables
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int $tables.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson $tables.podAnnotations }}
    spec:
      {{- include "silt.pod" $shared | nindent 6 }}
      containers:
        - name: tables
          {{- include "silt.container" $shared | nindent 10 }}
          command: [silt-tables]
          args:
            - --http=:8080
            {{- with include "silt.logArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- if .Values.monitoring.publicLag }}
            - --public-lag
            {{- end }}
            {{- range $tables.args }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "silt.env" $shared | nindent 12 }}
          ports:
            - { name: http, containerPort: 8080 }
          volumeMounts:
            - { name: postgres, mountPath: /etc/silt/postgres, readOnly: true }
      volumes:
        - name: postgres
          secret: { secretName: {{ quote .Values.postgres.secret }} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-tables
  labels: {{- $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
{{- end }}
