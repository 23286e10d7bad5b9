{{- define "silt.scaleDown" -}}
# Remove one gateway at a time, so that a gateway that drains always has others to hand its copies to.
scaleDown:
  stabilizationWindowSeconds: 300
  policies:
    - { type: Pods, value: 1, periodSeconds: {{ add .Values.gateway.drainSeconds 60 }} }
{{- end }}

{{- $scaling := .Values.gateway.autoscaling }}
{{- if eq $scaling.mode "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: {{ .Release.Name }}-gateway }
  minReplicas: {{ int .Values.gateway.replicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ mulf $scaling.target 100 | int }} }
  behavior: {{- include "silt.scaleDown" . | nindent 4 }}
{{- else if eq $scaling.mode "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: {{ .Release.Name }}-gateway }
  minReplicaCount: {{ int .Values.gateway.replicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{- include "silt.scaleDown" . | nindent 8 }}
  triggers:
    # KEDA divides the sum by the threshold to get the number of gateways.
    - type: prometheus
      metadata:
        serverAddress: {{ quote $scaling.prometheus }}
        query: sum(avg_over_time(silt_load{job="{{ include "silt.job" . }}"}[1m]))
        threshold: {{ quote $scaling.target }}
        # If Prometheus has no data, KEDA must not take that for no load and scale down.
        ignoreNullValues: "false"
{{- end }}
