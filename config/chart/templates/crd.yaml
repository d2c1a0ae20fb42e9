{{- if .Values.crd.enabled -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  labels: {{- include "kscheduler.labels" (list . "crd") | nindent 4 }}
  annotations:
    # The API server asks for this in every *.k8s.io group.
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
    # Deleting the CRD would delete every node's report, whoever wrote it.
    helm.sh/resource-policy: keep
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    plural: noderesourcetopologies
    shortNames: [node-res-topo]
  versions:
    {{- range $version := list "v1alpha1" "v1alpha2" }}
    {{- $current := eq $version "v1alpha2" }}
    - name: {{ $version }}
      served: true
      storage: {{ $current }}
      schema:
        openAPIV3Schema:
          type: object
          required: [zones{{ if not $current }}, topologyPolicies{{ end }}]
          properties:
            topologyPolicies: {type: array, items: {type: string}}
            {{- if $current }}
            attributes: {{- include "kscheduler.pairs" "string" | nindent 14 }}
            {{- end }}
            zones:
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: {type: string}
                  type: {type: string}
                  parent: {type: string}
                  attributes: {{- include "kscheduler.pairs" "string" | nindent 20 }}
                  costs: {{- include "kscheduler.pairs" "integer" | nindent 20 }}
                  resources:
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {type: string}
                        capacity: {x-kubernetes-int-or-string: true}
                        allocatable: {x-kubernetes-int-or-string: true}
                        available: {x-kubernetes-int-or-string: true}
    {{- end }}
{{- end }}

{{- define "kscheduler.pairs" -}}
type: array
items:
  type: object
  required: [name, value]
  properties:
    name: {type: string}
    value: {type: {{ . }}}
{{- end }}
