{{- $name := include "kscheduler.name" . }}
{{- $component := list . "scheduler" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kscheduler.labels" $component | nindent 4 }}
data: {{- dict "config.yaml" (include "kscheduler.config" .) | toYaml | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kscheduler.labels" $component | nindent 4 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels: {{- include "kscheduler.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kscheduler.labels" $component | nindent 8 }}
      annotations:
        checksum/config: {{ include "kscheduler.config" . | sha256sum }}
        {{- with .Values.scheduler.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {{- toYaml .Values.scheduler.podSecurityContext | nindent 8 }}
      {{- include "kscheduler.placement" (list . .Values.scheduler) | nindent 6 }}
      affinity:
        {{- with .Values.scheduler.affinity }}{{ toYaml . | nindent 8 }}{{ else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "kscheduler.selector" $component | nindent 20 }}
        {{- end }}
      containers:
        - name: scheduler
          {{- include "kscheduler.container" . | nindent 10 }}
          args:
            - run
            - --config=/etc/kscheduler/config.yaml
            # Empty: the ServiceAccount, whatever kubeconfig the file names.
            - --kubeconfig=
            - --leader-elect=true
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            - --leader-elect-resource-name={{ $name }}
            {{- with .Values.scheduler.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/kscheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kscheduler.labels" $component | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kscheduler.selector" $component | nindent 6 }}
