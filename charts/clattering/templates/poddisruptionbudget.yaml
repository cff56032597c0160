apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "clattering.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
spec:
  {{- /* Whatever the cluster's size, two nodes may be the majority of a partition's replicas. */}}
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "clattering.selectorLabels" . | nindent 6 }}
