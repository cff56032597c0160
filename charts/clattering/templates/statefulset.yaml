{{- $name := include "clattering.name" . -}}
{{- $secret := .Values.existingSecret | default $name -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ .Values.replicaCount }}
  {{- /* No node becomes ready alone, so the pods must start together. Updates still go one by one. */}}
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  minReadySeconds: {{ .Values.minReadySeconds }}
  selector:
    matchLabels:
      {{- include "clattering.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clattering.selectorLabels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ include "clattering.properties" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      {{- /* A service named kafka would set KAFKA_PORT, which the broker reads as a setting. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      affinity:
        podAntiAffinity:
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "clattering.selectorLabels" . | nindent 18 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "clattering.selectorLabels" . | nindent 20 }}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "clattering.selectorLabels" . | nindent 14 }}
      containers:
        - name: clattering
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: CLATTERING_NODE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: CLATTERING_PEERS
              valueFrom:
                configMapKeyRef:
                  name: {{ $name }}
                  key: peers
            - name: CLATTERING_CONFIG
              value: /etc/clattering/chart/server.properties
            {{- /* The broker makes its directory private, which it cannot do to the volume's root. */}}
            - name: CLATTERING_DATA_DIR
              value: /var/lib/clattering/data
            - name: CLATTERING_HTTP
              value: 0.0.0.0:{{ .Values.ports.http }}
            - name: CLATTERING_HTTP_ALLOWED_HOSTS
              value: {{ include "clattering.httpAllowedHosts" . | quote }}
            - name: CLATTERING_SCHEMA_REGISTRY
              value: 0.0.0.0:{{ .Values.ports.schemaRegistry }}
            - name: CLATTERING_KAFKA_ENV
              value: "true"
            - name: KAFKA_CLUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: secret
            - name: KAFKA_CLUSTER_PREVIOUS_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: previous-secret
                  optional: true
            {{- if .Values.rack.name }}
            - name: KAFKA_BROKER_RACK
              value: {{ .Values.rack.name | quote }}
            {{- else if .Values.rack.podLabel }}
            - name: KAFKA_BROKER_RACK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['{{ .Values.rack.podLabel }}']
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: kafka
              containerPort: {{ .Values.ports.kafka }}
            - name: peers
              containerPort: {{ .Values.ports.peers }}
            - name: http
              containerPort: {{ .Values.ports.http }}
            - name: schema-registry
              containerPort: {{ .Values.ports.schemaRegistry }}
          {{- /* /health answers during recovery and without a majority, where a restart would not help. */}}
          startupProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /ready
              port: http
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /var/lib/clattering
            - name: settings
              mountPath: /etc/clattering/chart
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ $name }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
