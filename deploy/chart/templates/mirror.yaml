{{- /* The values of an older release, which an upgrade may reuse, have no mirror. */}}
{{- if (.Values.mirror).from }}
{{- $defaults := dict "replicas" 1 "resources" dict "podAnnotations" dict "tls" dict "sasl" dict }}
{{- $mirror := mergeOverwrite $defaults .Values.mirror }}
{{- $shared := dict "root" . "role" $mirror }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-mirror
  labels: {{- include "silt.mirrors" . | nindent 4 }}
spec:
  replicas: {{ int $mirror.replicas }}
  selector:
    matchLabels: {{- include "silt.mirrors" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "silt.mirrors" . | nindent 8 }}
      annotations: {{ toJson $mirror.podAnnotations }}
    spec:
      {{- include "silt.pod" $shared | nindent 6 }}
      containers:
        - name: mirror
          {{- include "silt.container" $shared | nindent 10 }}
          args:
            - mirror
            - --http=:8080
            {{- with include "silt.logArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- with $mirror.groups }}
            - {{ printf "--groups=%s" . | quote }}
            {{- end }}
            {{- if $mirror.copyACLs }}
            - --copy-acls
            {{- end }}
            {{- if .Values.monitoring.publicLag }}
            - --public-lag
            {{- end }}
            {{- range $mirror.args }}
            - {{ quote . }}
            {{- end }}
          env:
            # These are variables and not flags, so that silt mirror verify finds the source under kubectl exec.
            - { name: SILT_MIRROR_FROM, value: {{ join "," $mirror.from | quote }} }
            - { name: SILT_TOPICS, value: {{ quote $mirror.topics }} }
            {{- with $mirror.excludeTopics }}
            - { name: SILT_EXCLUDE_TOPICS, value: {{ quote . }} }
            {{- end }}
            {{- if $mirror.tls.enabled }}
            - { name: SILT_FROM_TLS, value: "true" }
            {{- end }}
            {{- if $mirror.tls.secret }}
            - { name: SILT_FROM_CA, value: /etc/silt/source-tls/ca.crt }
            {{- end }}
            {{- if $mirror.tls.clientCertificate }}
            - { name: SILT_FROM_CLIENT_CERT, value: /etc/silt/source-tls/tls.crt }
            - { name: SILT_FROM_CLIENT_KEY, value: /etc/silt/source-tls/tls.key }
            {{- end }}
            {{- with $mirror.sasl.secret }}
            - name: SILT_FROM_USER
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: username }
            - { name: SILT_FROM_PASSWORD_FILE, value: /etc/silt/source-login/password }
            {{- end }}
            {{- with $mirror.sasl.mechanism }}
            - { name: SILT_FROM_MECHANISM, value: {{ quote . }} }
            {{- end }}
            {{- include "silt.env" $shared | nindent 12 }}
          ports:
            - { name: http, containerPort: 8080 }
          volumeMounts:
            - { name: postgres, mountPath: /etc/silt/postgres, readOnly: true }
            {{- if $mirror.tls.secret }}
            - { name: source-tls, mountPath: /etc/silt/source-tls, readOnly: true }
            {{- end }}
            {{- if $mirror.sasl.secret }}
            - { name: source-login, mountPath: /etc/silt/source-login, readOnly: true }
            {{- end }}
      volumes:
        - name: postgres
          secret: { secretName: {{ quote .Values.postgres.secret }} }
        {{- with $mirror.tls.secret }}
        - name: source-tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- with $mirror.sasl.secret }}
        - name: source-login
          secret: { secretName: {{ quote . }} }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-mirror
  labels: {{- include "silt.mirrors" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "silt.mirrors" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
{{- end }}
