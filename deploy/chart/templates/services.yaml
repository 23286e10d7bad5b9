# The bootstrap address, which outlives any one gateway.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  selector: {{- include "silt.gateways" . | nindent 4 }}
  ports:
    - { name: kafka, port: 9092, targetPort: kafka }
    {{- if (.Values.web).enabled }}
    - { name: web, port: 8090, targetPort: web }
    {{- end }}
---
# This headless Service gives each gateway a DNS name.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  clusterIP: None
  # Clients are told of a gateway before its probe has passed, and still call it while it drains.
  publishNotReadyAddresses: true
  selector: {{- include "silt.gateways" . | nindent 4 }}
  ports:
    - { name: kafka, port: 9092, targetPort: kafka }
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-compactor
  labels: {{- include "silt.compactors" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "silt.compactors" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
