{{- define "silt.selector" -}}
app.kubernetes.io/name: silt
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "silt.gateways" -}}
{{ include "silt.selector" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "silt.compactors" -}}
{{ include "silt.selector" . }}
app.kubernetes.io/component: compactor
{{- end }}

{{- define "silt.mirrors" -}}
{{ include "silt.selector" . }}
app.kubernetes.io/component: mirror
{{- end }}

{{- define "silt.domain" -}}
{{ .Values.gateway.domain | default (printf "%s-gateway.%s.svc" .Release.Name .Release.Namespace) }}
{{- end }}

{{- define "silt.protocol" -}}
{{ if .Values.sasl.secret }}sasl_{{ end }}{{ if .Values.tls.secret }}ssl{{ else }}plaintext{{ end }}
{{- end }}

{{/* Prometheus's job label, by which the alerts, the dashboard and KEDA tell one cluster from another. */}}
{{- define "silt.job" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{/* Whether gateways must ask the API server for their node's zone. From 1.35, Kubernetes copies that label to the pod. */}}
{{- define "silt.asksForZone" -}}
{{ if and .Values.gateway.zones (semverCompare "<1.35.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/* These are flags and not variables, so that a command under kubectl exec still prints for people. */}}
{{- define "silt.logArgs" -}}
{{- range $name, $value := .Values.log }}
{{- if $value }}
- --log-{{ $name }}={{ $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Gateways, compactors and mirrors share the next four templates. Each takes the root context and the values of the role. */}}
{{- define "silt.pod" -}}
serviceAccountName: {{ .root.Release.Name }}
automountServiceAccountToken: false
# A Service named silt would otherwise add SILT_ variables, and those are Silt's flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .role.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .role.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "silt.image" -}}
image: {{ quote .root.Values.image }}
resources: {{ toJson .role.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "silt.container" -}}
{{ include "silt.image" . }}
# Neither probe fails while Postgres or the bucket is down, since a restart would then only do harm.
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: { path: /healthz, port: http }
  timeoutSeconds: 5
  failureThreshold: 6
{{- with .root.Values.bucket.secret }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
{{- end }}

{{/* These are variables and not flags, so that silt check and silt segments need no flags under kubectl exec. */}}
{{- define "silt.env" -}}
- name: SILT_POSTGRES_FILE
  value: /etc/silt/postgres/url
- name: SILT_BUCKET
  value: {{ quote .root.Values.bucket.url }}
{{- with .root.Values.superusers }}
- name: SILT_SUPERUSERS
  value: {{ join ";" . | quote }}
{{- end }}
{{- with .role.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
