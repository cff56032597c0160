{{- /* This service gives each pod a host name. Nodes must reach one another to become ready. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "clattering.name" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "clattering.selectorLabels" . | nindent 4 }}
  ports:
    - name: kafka
      port: {{ .Values.ports.kafka }}
    - name: peers
      port: {{ .Values.ports.peers }}
    - name: http
      port: {{ .Values.ports.http }}
---
{{- /* Clients bootstrap through this service, which has only the ready nodes. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "clattering.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "clattering.selectorLabels" . | nindent 4 }}
  ports:
    - name: kafka
      port: {{ .Values.ports.kafka }}
    - name: http
      port: {{ .Values.ports.http }}
    - name: schema-registry
      port: {{ .Values.ports.schemaRegistry }}
