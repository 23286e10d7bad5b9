{{- /* These checks are here because values.schema.json could not give a helpful message for them. */}}
{{- $scaling := .Values.gateway.autoscaling }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,43}$" .Release.Name) }}
{{- fail "the release's name goes into host names and labels: begin it with a letter, and use at most 44 letters, digits and dashes" }}
{{- end }}
{{- if and .Values.tls.clientCertificates (or .Values.sasl.secret (not .Values.tls.secret)) }}
{{- fail "tls.clientCertificates needs tls.secret, and cannot go with sasl.secret" }}
{{- end }}
{{- if and .Values.tls.clientCertificates (not .Values.superusers) }}
{{- fail "tls.clientCertificates needs a certificate's subject in superusers, such as User:CN=ops; otherwise nobody could create the first ACL" }}
{{- end }}
{{- if and .Values.acls (not (or .Values.sasl.secret .Values.tls.clientCertificates)) }}
{{- fail "acls needs sasl.secret, or tls.clientCertificates and superusers; otherwise nobody could create the first ACL" }}
{{- end }}
{{- if and (ne $scaling.mode "none") (or (lt (int .Values.gateway.replicas) 1) (lt (int $scaling.maxReplicas) (int .Values.gateway.replicas))) }}
{{- fail "gateway.replicas must be from 1 to gateway.autoscaling.maxReplicas, unless gateway.autoscaling.mode is none" }}
{{- end }}
{{- if and (eq $scaling.mode "keda") (not (and $scaling.prometheus .Values.monitoring.serviceMonitor)) }}
{{- fail "keda reads silt_load from Prometheus: set gateway.autoscaling.prometheus and monitoring.serviceMonitor" }}
{{- end }}
{{- if ne (empty (.Values.mirror).from) (empty (.Values.mirror).topics) }}
{{- fail "mirror.from and mirror.topics go together: give both to run a mirror, or neither" }}
{{- end }}
{{- if and ((.Values.mirror).tls).clientCertificate (not .Values.mirror.tls.secret) }}
{{- fail "mirror.tls.clientCertificate needs mirror.tls.secret" }}
{{- end }}
