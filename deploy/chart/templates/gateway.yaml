{{- $gateway := .Values.gateway }}
{{- $shared := dict "root" . "role" $gateway }}
{{- $asksForZone := include "silt.asksForZone" . }}
{{- $spoolSize := trimSuffix "B" ($gateway.spool.size | default "") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  {{- if eq $gateway.autoscaling.mode "none" }}
  replicas: {{ int $gateway.replicas }}
  {{- end }}
  serviceName: {{ .Release.Name }}-gateway
  # If pods started in order, one whose zone is down would keep all the later ones from starting.
  podManagementPolicy: Parallel
  # Routes take 5 seconds to adjust to a new gateway, so a rollout waits before it replaces the next.
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "silt.gateways" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "silt.gateways" . | nindent 8 }}
      annotations: {{ toJson $gateway.podAnnotations }}
    spec:
      {{- include "silt.pod" $shared | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $gateway.drainSeconds 10 }}
      {{- if $gateway.zones }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Leave tainted nodes out of the spread. A zone that is down has only those, and must not
          # keep pods from the other zones.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "silt.gateways" . | nindent 14 }}
      {{- end }}
      {{- if $gateway.spool.enabled }}
      # Keep gateways on different nodes. Two spools count as two copies, so they must not fail together.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "silt.gateways" . | nindent 18 }}
      {{- end }}
      {{- if $asksForZone }}
      initContainers:
        - name: zone
          {{- include "silt.image" $shared | nindent 10 }}
          args:
            - node-zone
            - --service-account=/etc/silt/account
            {{- with include "silt.logArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            - $(NODE_NAME)
            - /etc/silt/zone/name
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          volumeMounts:
            - { name: account, mountPath: /etc/silt/account, readOnly: true }
            - { name: zone, mountPath: /etc/silt/zone }
      {{- end }}
      containers:
        - name: gateway
          {{- include "silt.container" $shared | nindent 10 }}
          args:
            - gateway
            - --listen={{ include "silt.protocol" . }}://:9092
            - --advertise=$(POD_NAME).{{ include "silt.domain" . }}:9092
            - --peer=:9091
            # Peers call this gateway by IP address, so that no write waits for DNS. The
            # brackets are for IPv6, and do no harm otherwise.
            - --peer-advertise=[$(POD_IP)]:9091
            - --http=:8080
            {{- with include "silt.logArgs" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- if (.Values.web).enabled }}
            - --web=:8090
            # These are the names by which other pods reach the Service.
            - --web-host={{ .Release.Name }}
            - --web-host={{ .Release.Name }}.{{ .Release.Namespace }}
            - --web-host={{ .Release.Name }}.{{ .Release.Namespace }}.svc
            - --web-host={{ .Release.Name }}.{{ .Release.Namespace }}.svc.cluster.local
            {{- end }}
            {{- range (.Values.web).hosts }}
            - {{ print "--web-host=" . | quote }}
            {{- end }}
            {{- if .Values.monitoring.publicLag }}
            - --public-lag
            {{- end }}
            {{- if .Values.monitoring.publicClients }}
            - --public-clients
            {{- end }}
            {{- if $asksForZone }}
            - --zone-file=/etc/silt/zone/name
            {{- end }}
            - --drain-timeout={{ int $gateway.drainSeconds }}s
            {{- if $gateway.spool.enabled }}
            - --spool=/var/lib/silt
            - --spool-max-bytes={{ div (mul (regexFind "[0-9]+" $spoolSize) (hasSuffix "Ti" $spoolSize | ternary 1024 1) 1024 4) 5 }}MiB
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/silt/tls/tls.crt
            - --tls-key=/etc/silt/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCertificates }}
            - --tls-client-ca=/etc/silt/tls/ca.crt
            {{- end }}
            {{- if .Values.sasl.secret }}
            - --admin-password-file=/etc/silt/sasl/password
            {{- end }}
            {{- if .Values.acls }}
            - --acls
            {{- end }}
            {{- range $gateway.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            {{- if and $gateway.zones (not $asksForZone) }}
            # Kubernetes copies the label from the node as it places the pod.
            - name: SILT_ZONE
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" }
            {{- end }}
            # Set GOMAXPROCS so that silt_load measures CPU against the pod's share, and not
            # against the whole node.
            - name: GOMAXPROCS
              valueFrom:
                resourceFieldRef: { resource: requests.cpu, divisor: "1" }
            {{- include "silt.env" $shared | nindent 12 }}
          ports:
            - { name: kafka, containerPort: 9092 }
            - { name: peer, containerPort: 9091 }
            - { name: http, containerPort: 8080 }
            {{- if (.Values.web).enabled }}
            - { name: web, containerPort: 8090 }
            {{- end }}
          volumeMounts:
            {{- if $asksForZone }}
            - { name: zone, mountPath: /etc/silt/zone, readOnly: true }
            {{- end }}
            {{- if $gateway.spool.enabled }}
            - { name: spool, mountPath: /var/lib/silt }
            {{- end }}
            {{- range $name := list "postgres" "tls" "sasl" }}
            {{- if (get $.Values $name).secret }}
            - { name: {{ $name }}, mountPath: /etc/silt/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        {{- if $asksForZone }}
        - name: zone
          emptyDir: {}
        # Only the init container mounts this, so the gateway has no token.
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token, expirationSeconds: 600 }
              - configMap: { name: kube-root-ca.crt }
        {{- end }}
        {{- range $name := list "postgres" "tls" "sasl" }}
        {{- with (get $.Values $name).secret }}
        - name: {{ $name }}
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- end }}
  {{- if $gateway.spool.enabled }}
  # Kubernetes cannot tell a drain that failed from one that emptied the spool, so it must delete no volume.
  persistentVolumeClaimRetentionPolicy: { whenScaled: Retain, whenDeleted: Retain }
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: spool
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $gateway.spool.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $spoolSize }} }
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "silt.gateways" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "silt.gateways" . | nindent 6 }}
