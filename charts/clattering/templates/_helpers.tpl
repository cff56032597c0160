{{/* Kubernetes adds 11 characters to a StatefulSet's name in a label, which may have 63. */}}
{{- define "clattering.name" -}}
{{- $name := ternary .Release.Name (printf "%s-clattering" .Release.Name) (contains "clattering" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* A pod's host name is the pod's name, a dot, and this domain. */}}
{{- define "clattering.podDomain" -}}
{{ include "clattering.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "clattering.selectorLabels" -}}
app.kubernetes.io/name: clattering
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "clattering.labels" -}}
{{ include "clattering.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{- define "clattering.peers" -}}
{{- $peers := list -}}
{{- range $id := until (int .Values.replicaCount) -}}
{{- $host := printf "%s-%d.%s" (include "clattering.name" $) $id (include "clattering.podDomain" $) -}}
{{- $peers = append $peers (printf "%d@%s:%d" $id $host (int $.Values.ports.peers)) -}}
{{- end -}}
{{- join "," $peers -}}
{{- end -}}

{{- define "clattering.httpAllowedHosts" -}}
{{- $service := printf "%s.%s" (include "clattering.name" .) .Release.Namespace -}}
{{- $names := list $service (printf "%s.svc" $service) (printf "%s.svc.%s" $service .Values.clusterDomain) -}}
{{- concat $names .Values.httpAllowedHosts | join "," -}}
{{- end -}}

{{/* Numbers go through toJson, because a template would print a large one with an exponent. */}}
{{- define "clattering.properties" -}}
{{- $port := int .Values.ports.kafka -}}
{{- $own := dict
  "listeners" (printf "PLAINTEXT://:%d" $port)
  "advertised.listeners" (printf "PLAINTEXT://${env:POD_NAME}.%s:%d" (include "clattering.podDomain" .) $port)
  "config.providers" "env"
  "config.providers.env.class" "org.apache.kafka.common.config.provider.EnvVarConfigProvider" -}}
{{- range $name, $value := mergeOverwrite $own .Values.settings -}}
{{- $text := ternary (toString $value) (toJson $value) (kindIs "string" $value) -}}
{{ $name }}={{ $text | replace "\\" "\\\\" | replace "\r" "\\r" | replace "\n" "\\n" }}
{{ end -}}
{{- end -}}
