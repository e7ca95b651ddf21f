# Generated from manifests/chart by make generate. DO NOT EDIT.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    berthlb.io/keep: "true"
  name: listenerclasses.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: ListenerClass
    listKind: ListenerClassList
    plural: listenerclasses
    singular: listenerclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceType
      name: Type
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.pinnedNodePorts
      name: Pinned
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ListenerClass is an administrator's policy for how Listeners
          are exposed.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ListenerClassSpec describes the Service of each Listener
              of the class.
            properties:
              ipFamilyPolicy:
                description: IPFamilyPolicy gives a Listener an address of each family,
                  if it is not SingleStack.
                enum:
                - SingleStack
                - PreferDualStack
                - RequireDualStack
                type: string
              loadBalancerAllocateNodePorts:
                description: LoadBalancerAllocateNodePorts is true by default. Berth
                  needs no node ports.
                type: boolean
              loadBalancerClass:
                description: LoadBalancerClass is by default the one that Berth serves.
                type: string
              pinnedNodePorts:
                description: |-
                  PinnedNodePorts keeps the Pods of a claim on the node where the first one ran, so that
                  its address stays. It applies to claims that are provisioned while it is set.
                type: boolean
              pool:
                description: Pool names the Berth pool to request. Unset, Berth chooses
                  as for any Service.
                type: string
              preferredAddressType:
                description: |-
                  PreferredAddressType is the form to publish where there are both. HostnameConservative,
                  the default, means IP for NodePort, since clients can seldom resolve a node's name, and
                  otherwise Hostname.
                enum:
                - HostnameConservative
                - IP
                - Hostname
                type: string
              serviceAnnotations:
                additionalProperties:
                  type: string
                description: ServiceAnnotations are put on each Service.
                type: object
              serviceExternalTrafficPolicy:
                description: ServiceExternalTrafficPolicy is Cluster by default.
                enum:
                - Cluster
                - Local
                type: string
              serviceType:
                description: ServiceType is the type of each Service.
                enum:
                - ClusterIP
                - NodePort
                - LoadBalancer
                type: string
            required:
            - serviceType
            type: object
            x-kubernetes-validations:
            - message: 'pool, loadBalancerClass and loadBalancerAllocateNodePorts
                need serviceType: LoadBalancer'
              rule: self.serviceType == 'LoadBalancer' || !has(self.pool) && !has(self.loadBalancerClass)
                && !has(self.loadBalancerAllocateNodePorts)
            - message: 'pinnedNodePorts needs serviceType: NodePort'
              rule: self.serviceType == 'NodePort' || !has(self.pinnedNodePorts) ||
                !self.pinnedNodePorts
            - message: 'serviceExternalTrafficPolicy needs serviceType: NodePort or
                LoadBalancer'
              rule: self.serviceType != 'ClusterIP' || !has(self.serviceExternalTrafficPolicy)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    berthlb.io/keep: "true"
  name: listeners.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: Listener
    listKind: ListenerList
    plural: listeners
    singular: listener
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.className
      name: Class
      type: string
    - jsonPath: .status.ingressAddresses[0].address
      name: Address
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpToDate")].status
      name: Up-to-date
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Listener exposes ports of the Pods that mount it, and tells them
          under which addresses.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ListenerSpec says what to expose.
            properties:
              className:
                description: ClassName names the ListenerClass.
                minLength: 1
                type: string
              extraPodSelectorLabels:
                additionalProperties:
                  type: string
                description: ExtraPodSelectorLabels must be on a Pod too, for it to
                  get traffic.
                type: object
              ports:
                description: Ports are those to expose.
                items:
                  description: ListenerPort is a port that the Pods listen on.
                  properties:
                    name:
                      description: Name names the port's file in the volume.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    port:
                      description: Port is the number that the Pods listen on.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      default: TCP
                      description: Protocol is the transport.
                      enum:
                      - TCP
                      - UDP
                      - SCTP
                      type: string
                  required:
                  - name
                  - port
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              publishNotReadyAddresses:
                description: |-
                  PublishNotReadyAddresses is true by default, since members of a cluster must reach each
                  other to become ready. Turn it off for a bootstrap Listener.
                type: boolean
            required:
            - className
            - ports
            type: object
          status:
            description: ListenerStatus says how clients reach the Pods.
            properties:
              addressing:
                description: Addressing is what the Listener got its addresses with.
                  An edit of the class does not change it.
                properties:
                  addressType:
                    description: 'AddressType is the form to publish where there are
                      both: IP or Hostname.'
                    type: string
                  className:
                    description: ClassName names the class that it was taken from.
                    type: string
                  ipFamilyPolicy:
                    description: IPFamilyPolicy is the Service's, if the class sets
                      one.
                    type: string
                  loadBalancerClass:
                    description: LoadBalancerClass is the Service's.
                    type: string
                  serviceAnnotations:
                    additionalProperties:
                      type: string
                    description: ServiceAnnotations has the class's annotations, and
                      the one that requests its pool.
                    type: object
                  serviceType:
                    description: ServiceType is the Service's type.
                    type: string
                required:
                - addressType
                - className
                - serviceType
                type: object
              conditions:
                description: Conditions has Ready and UpToDate.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ingressAddresses:
                description: IngressAddresses lists where clients connect.
                items:
                  description: IngressAddress is an address for clients.
                  properties:
                    address:
                      description: Address is an IP address or a DNS name.
                      type: string
                    addressType:
                      description: AddressType is IP or Hostname.
                      type: string
                    ports:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: Ports has the number that clients use, by port
                        name.
                      type: object
                  required:
                  - address
                  - addressType
                  - ports
                  type: object
                type: array
              nodePorts:
                additionalProperties:
                  format: int32
                  type: integer
                description: NodePorts is by port name, for a class of type NodePort.
                type: object
              serviceName:
                description: ServiceName is set while the Listener has its Service.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes a Service''s: up to 63 lower-case letters, digits
            and hyphens, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    berthlb.io/keep: "true"
  name: podlisteners.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: PodListeners
    listKind: PodListenersList
    plural: podlisteners
    singular: podlistener
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.ownerReferences[0].name
      name: Pod
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PodListeners has the addresses in each of one Pod's listener volumes. It is named
          pod-UID, and written by Berth alone.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: PodListenersSpec is the content of a PodListeners.
            properties:
              listeners:
                additionalProperties:
                  description: PodListener is one volume.
                  properties:
                    ingressAddresses:
                      description: IngressAddresses has the default one first.
                      items:
                        description: IngressAddress is an address for clients.
                        properties:
                          address:
                            description: Address is an IP address or a DNS name.
                            type: string
                          addressType:
                            description: AddressType is IP or Hostname.
                            type: string
                          ports:
                            additionalProperties:
                              format: int32
                              type: integer
                            description: Ports has the number that clients use, by
                              port name.
                            type: object
                        required:
                        - address
                        - addressType
                        - ports
                        type: object
                      type: array
                    listenerName:
                      description: ListenerName names the Listener that the volume
                        mounts.
                      type: string
                    lost:
                      description: Lost lists the addresses that the Pod may have
                        read, and that no longer lead to it.
                      items:
                        description: IngressAddress is an address for clients.
                        properties:
                          address:
                            description: Address is an IP address or a DNS name.
                            type: string
                          addressType:
                            description: AddressType is IP or Hostname.
                            type: string
                          ports:
                            additionalProperties:
                              format: int32
                              type: integer
                            description: Ports has the number that clients use, by
                              port name.
                            type: object
                        required:
                        - address
                        - addressType
                        - ports
                        type: object
                      type: array
                    scope:
                      description: Scope is Node or Cluster.
                      type: string
                    unread:
                      description: Unread lists the addresses that came while the
                        Pod ran, and with which none of its containers has started.
                      items:
                        description: UnreadAddress is an address, with the time for
                          which a volume has shown it.
                        properties:
                          address:
                            description: Address is an IP address or a DNS name.
                            type: string
                          addressType:
                            description: AddressType is IP or Hostname.
                            type: string
                          ports:
                            additionalProperties:
                              format: int32
                              type: integer
                            description: Ports has the number that clients use, by
                              port name.
                            type: object
                          since:
                            description: Since is when the volume first got the address.
                            format: date-time
                            type: string
                          until:
                            description: Until is when the volume lost the address.
                              It is absent while the volume has it.
                            format: date-time
                            type: string
                        required:
                        - address
                        - addressType
                        - ports
                        - since
                        type: object
                      type: array
                    volumeID:
                      description: VolumeID is what the kubelet calls the volume.
                      type: string
                    waiting:
                      description: Waiting says why the Pod may not start. If it runs
                        already, IngressAddresses has those that it keeps.
                      type: string
                    withdrawn:
                      description: Withdrawn says that the volume must show no address.
                      type: boolean
                  required:
                  - volumeID
                  type: object
                description: Listeners is by the volume's name in the Pod.
                type: object
            required:
            - listeners
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-listener
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims]
    verbs: [list, watch]
  # A Listener's Service selects the Pods that mount it by a label.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  # A Pod that has lost its address is replaced.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, update]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [berthlb.io]
    resources: [listenerclasses]
    verbs: [list, watch, create]
  - apiGroups: [berthlb.io]
    resources: [listeners, podlisteners]
    verbs: [list, watch, create, update]
  - apiGroups: [berthlb.io]
    resources: [listeners/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# What runs on every node can write nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-listener-driver
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener-driver
rules:
  - apiGroups: [berthlb.io]
    resources: [podlisteners]
    verbs: [list, watch]
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Whoever has the role edit or admin in a namespace may use Listeners there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-listener-user
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [berthlb.io]
    resources: [listeners]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [berthlb.io]
    resources: [podlisteners]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-listener
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth-listener]
    verbs: [get, list, watch, update]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth-listener"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth-listener-driver"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener-driver
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: listeners.berthlb.io
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
provisioner: listeners.berthlb.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-listener
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-listener}
subjects:
  - {kind: ServiceAccount, name: "berth-listener", namespace: "metallb-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-listener-driver
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-listener-driver}
subjects:
  - {kind: ServiceAccount, name: "berth-listener-driver", namespace: "metallb-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-listener
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-listener}
subjects:
  - {kind: ServiceAccount, name: "berth-listener", namespace: "metallb-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-listener-driver
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener-driver
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: listener-driver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "berth"
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: listener-driver
    spec:
      serviceAccountName: "berth-listener-driver"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "system-node-critical"
      tolerations:
        - operator: Exists
      volumes:
        - {name: plugin, hostPath: {path: "/var/lib/kubelet/plugins/listeners.berthlb.io", type: DirectoryOrCreate}}
        - {name: registry, hostPath: {path: "/var/lib/kubelet/plugins_registry", type: Directory}}
        - {name: pods, hostPath: {path: "/var/lib/kubelet/pods", type: Directory}}
        - {name: writer, emptyDir: {medium: Memory}}
        - {name: no-token, emptyDir: {}}
      containers:
        # It has the token and the ports, and sees no Pod's files.
        - name: listener-driver
          image: "localhost/berth/listener:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 5m
              memory: 32Mi
          ports:
            - {name: monitoring, containerPort: 9120}
          args:
            - --namespace=metallb-system
            - --pod-name=$(POD_NAME)
            - --log-level=info
            - --metrics-scheme=https
            - --node-name=$(NODE_NAME)
            - "--kubelet-dir=/var/lib/kubelet"
            - --writer-socket=/run/writer/writer.sock
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          volumeMounts:
            - {name: plugin, mountPath: "/var/lib/kubelet/plugins/listeners.berthlb.io"}
            - {name: registry, mountPath: "/var/lib/kubelet/plugins_registry"}
            - {name: writer, mountPath: /run/writer, readOnly: true}
          livenessProbe:
            httpGet: {path: /healthz, port: 17472}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 17472}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            # The kubelet's directories are root's.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
        # It writes the volumes for the driver, and has no token and no port.
        - name: writer
          image: "localhost/berth/listener:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 5m
              memory: 32Mi
          args:
            - --writer
            - --writer-socket=/run/writer/writer.sock
            - "--kubelet-dir=/var/lib/kubelet"
            - --log-level=info
          volumeMounts:
            - {name: writer, mountPath: /run/writer}
            # Kubernetes mounts no token where the path is taken.
            - {name: no-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            # Without this, its copies of other Pods' mounts would outlast them and hold their disks.
            - {name: pods, mountPath: "/var/lib/kubelet/pods", mountPropagation: HostToContainer}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # To remove whatever a Pod has left in its volume.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, FOWNER]}
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-listener
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: listener
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: listener
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "berth"
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: listener
    spec:
      serviceAccountName: "berth-listener"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "system-cluster-critical"
      containers:
        - name: listener
          image: "localhost/berth/listener:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
          ports:
            - {name: monitoring, containerPort: 9120}
          args:
            - --namespace=metallb-system
            - --pod-name=$(POD_NAME)
            - --log-level=info
            - --metrics-scheme=https
            - --presets=ephemeral-nodes
            - --cluster-domain=cluster.local
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          livenessProbe:
            httpGet: {path: /healthz, port: 17472}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 17472}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: listeners.berthlb.io
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
spec:
  attachRequired: false
  podInfoOnMount: true
  # Everyone may read the files.
  fsGroupPolicy: None
  volumeLifecycleModes: [Persistent, Ephemeral]
