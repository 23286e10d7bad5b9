apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "silt.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
