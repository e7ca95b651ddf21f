{{- if .Values.rbac.create }}
{{- $this := list . "controller" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.fullname" . }}-controller
  labels:
    {{- include "berth.selector" $this | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services, namespaces, nodes{{ if .Values.tenants.configMaps }}, configmaps{{ end }}]
    verbs: [list, watch]
  {{- if .Values.speaker.enabled }}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
  # A tenant's pool records the ranges that it was granted in an annotation.
  - apiGroups: [metallb.io]
    resources: [ipaddresspools]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if include "berth.keepPolicy" . }}
  # The policy that keeps the CRDs and the namespace. No manifest can hold it: it would be deleted with them.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [berth-keep]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [ipaddresspools.metallb.io]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ .Release.Namespace | quote }}]
    verbs: [get]
  {{- end }}
  {{- include "berth.reviewRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" $this | nindent 2 }}
rules:
  {{- range list "metallb.io" "berthlb.io" }}
  - apiGroups: [{{ . }}]
    resources:
      {{- include "berth.resources" (list $ . "") | trim | nindent 6 }}
    verbs: [get, list, watch]
  - apiGroups: [{{ . }}]
    resources:
      {{- include "berth.resources" (list $ . "/status") | trim | nindent 6 }}
    verbs: [patch]
  {{- end }}
  - apiGroups: [metallb.io]
    resources: [configurationstates]
    verbs: [create, patch, delete]
  - apiGroups: [metallb.io]
    resources: [configurationstates/status]
    verbs: [update]
  # To delete the reports that a speaker has left behind.
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicebgpstatuses]
    verbs: [delete]
  - apiGroups: [berthlb.io]
    resources: [speakerstatuses]
    verbs: [delete]
  - apiGroups: [berthlb.io]
    resources: [addressleases]
    verbs: [create, patch, delete]
  # The legacy configuration, and the last valid version of each object.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- if .Values.speaker.enabled }}
  # The speakers' gossip key, and the passwords of the last valid BGPPeers.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-last-valid-passwords]
    verbs: [update]
  {{- end }}
  # Its own Lease, and the speakers' heartbeats.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
{{- end }}
