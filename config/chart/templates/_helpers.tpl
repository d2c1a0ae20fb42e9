{{- define "kscheduler.name" -}}
{{- $name := ternary .Release.Name (printf "%s-kscheduler" .Release.Name) (contains "kscheduler" .Release.Name) -}}
{{- $name | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* These two take a list of the root context and a component's name. */}}
{{- define "kscheduler.selector" -}}
app.kubernetes.io/name: kscheduler
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "kscheduler.labels" -}}
{{ include "kscheduler.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* What the scheduler's and the agent's containers have in common. */}}
{{- define "kscheduler.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* Takes a list of the root context and the values of `scheduler` or `agent`. */}}
{{- define "kscheduler.placement" -}}
{{- $values := pick (last .) "priorityClassName" "nodeSelector" "tolerations" -}}
{{- with (first .).Values.image.pullSecrets }}{{ $_ := set $values "imagePullSecrets" . }}{{ end -}}
{{- toYaml $values -}}
{{- end }}

{{- define "kscheduler.config" -}}
{{- if .Values.configFile -}}
{{ .Values.configFile }}
{{- else -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
{{ with omit .Values.config "apiVersion" "kind" }}{{ toYaml . }}{{ end }}
{{- end -}}
{{- end }}

{{/*
A ServiceAccount, and its binding to the ClusterRole of the same name.
Takes a list of the root context, the name and the component.
*/}}
{{- define "kscheduler.account" -}}
{{- $root := first . }}{{ $name := index . 1 }}{{ $component := list $root (last .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "kscheduler.labels" $component | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kscheduler.labels" $component | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* Reading what decides whether a zone may be lent out. */}}
{{- define "kscheduler.reclaimRules" -}}
- apiGroups: [workload.katalyst.kubewharf.io]
  resources: [serviceprofiledescriptors]
  verbs: [list, watch]
- apiGroups: [config.katalyst.kubewharf.io]
  resources: [adminqosconfigurations]
  verbs: [list, watch]
{{- end }}
