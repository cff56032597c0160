{{- if not .Values.existingSecret }}
{{- /* An upgrade keeps the secret, because a node with a new one could not reach the others. */}}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "clattering.name" .) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "clattering.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clattering.labels" . | nindent 4 }}
type: Opaque
data:
  secret: {{ dig "data" "secret" (randAlphaNum 32 | b64enc) $installed | quote }}
{{- end }}
