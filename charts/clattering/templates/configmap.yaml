apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "clattering.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
data:
  {{- /* The peers are not in the pod's template, so a change of replicaCount restarts no pod. */}}
  peers: {{ include "clattering.peers" . | quote }}
  server.properties: |
    {{- include "clattering.properties" . | trim | nindent 4 }}
