# Generated from manifests/chart by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "metallb-system"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    berthlb.io/keep: "true"
    # The speaker needs the host's network and NET_RAW.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth-controller"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth-speaker"
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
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
  name: addressleases.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: AddressLease
    listKind: AddressLeaseList
    plural: addressleases
    singular: addresslease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner
      name: Owner
      type: string
    - jsonPath: .spec.hardwareAddress
      name: MAC
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.server
      name: Server
      type: string
    - jsonPath: .status.endsAt
      name: Ends
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AddressLease is one address from a DHCP server. The controller creates it for a Service of a pool with
          the address "dhcp", and deletes it when no Service needs it. The speakers talk to the server and write its status.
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
            description: AddressLeaseSpec is who the DHCP client is, and what it asks
              for.
            properties:
              address:
                description: Address is the one to ask for, while the status has none.
                type: string
              cluster:
                description: Cluster identifies the cluster. A restored AddressLease
                  passes it on to new ones.
                type: string
              decline:
                description: |-
                  Decline is an address that the client must give back, because it is in use. The controller removes
                  it when the status no longer has that address.
                type: string
              hardwareAddress:
                description: HardwareAddress follows from the cluster and the owner.
                  The client identifier is 01, followed by this address.
                type: string
              hostName:
                description: HostName is sent to the server, which may put it into
                  its DNS.
                type: string
              owner:
                description: Owner is the Service's namespace and name, or its namespace
                  and a hash of its sharing key.
                type: string
              pool:
                description: Pool names the pool. Its L2Advertisements say which nodes
                  ask, and on which links.
                type: string
            required:
            - hardwareAddress
            - owner
            - pool
            type: object
          status:
            description: AddressLeaseStatus is what the server has last said.
            properties:
              address:
                description: Address is the leased one. In the state Ended, it is
                  the one that was lost.
                type: string
              answeredAt:
                description: AnsweredAt is when the server last granted or refused
                  the address, or when it was declined.
                format: date-time
                type: string
              declines:
                description: Declines counts the addresses that were declined in a
                  row. Each doubles the pause before the client asks again.
                format: int32
                type: integer
              durationSeconds:
                description: DurationSeconds is how long the server has granted the
                  lease for. Nodes whose clocks disagree go by this.
                format: int64
                type: integer
              endsAt:
                description: EndsAt is its end.
                format: date-time
                type: string
              link:
                description: Link is where the server's answer came in.
                type: string
              message:
                description: Message says what is wrong, unless the state is Bound.
                type: string
              node:
                description: Node has written this status.
                type: string
              rebindAt:
                description: RebindAt is its T2.
                format: date-time
                type: string
              renewAt:
                description: RenewAt is the lease's T1. The three times are absent
                  if the lease has no end.
                format: date-time
                type: string
              server:
                description: Server is the DHCP server's identifier.
                type: string
              serverMAC:
                description: 'ServerMAC is where its answer came from: the server
                  itself, or a relay.'
                type: string
              state:
                description: State is Seeking, Bound, Overdue or Ended.
                type: string
              transaction:
                description: Transaction is the ID of that exchange, in hexadecimal.
                  It tells the nodes that have overheard it that this is no news.
                type: string
            type: object
        required:
        - spec
        type: object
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
  name: bgppolicies.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: BGPPolicy
    listKind: BGPPolicyList
    plural: bgppolicies
    singular: bgppolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.bgpAdvertisements
      name: Advertisements
      type: string
    - jsonPath: .spec.peers
      name: Peers
      type: string
    - jsonPath: .spec.asPathPrepend
      name: Prepend
      type: integer
    - jsonPath: .spec.med
      name: MED
      type: integer
    - jsonPath: .spec.weightByPods
      name: Weights
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPolicy steers traffic by the attributes of some routes. It never decides which routes
          are sent, and a change of it resets no session.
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
            description: |-
              BGPPolicySpec selects routes, and sets at least one of asPathPrepend, med and weightByPods.
              Where several policies select a route, it gets the highest asPathPrepend and the highest med,
              and a weight if any of them asks for one.
            properties:
              asPathPrepend:
                description: |-
                  ASPathPrepend is how many more times the cluster's AS number is put into the AS path, from
                  0 to 16. Routers prefer the shorter path. It applies to external sessions only.
                format: int64
                type: integer
              bgpAdvertisements:
                description: |-
                  BGPAdvertisements names the advertisements whose routes are steered. Empty means all,
                  including those of the ConfigMap's pools.
                items:
                  type: string
                type: array
              med:
                description: |-
                  MED is the multi-exit discriminator, from 0 to 4294967295. Routers prefer the lower one.
                  0 is sent like any other value. Unset, none is sent.
                format: int64
                type: integer
              nodeSelectors:
                description: NodeSelectors limits the policy to the nodes that match
                  any selector. Empty means all.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              peers:
                description: Peers names the peers whose routes are steered. Empty
                  means all.
                items:
                  type: string
                type: array
              weightByPods:
                description: |-
                  WeightByPods sends the link-bandwidth extended community, in proportion to the node's ready
                  Pods. It applies to Services with externalTrafficPolicy Local, and never to an aggregate.
                type: boolean
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        required:
        - spec
        type: object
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
  name: poolpolicies.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: PoolPolicy
    listKind: PoolPolicyList
    plural: poolpolicies
    singular: poolpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ipAddressPools
      name: Pools
      type: string
    - jsonPath: .spec.dedicated
      name: Dedicated
      type: boolean
    - jsonPath: .spec.delegate
      name: Delegate
      type: boolean
    - jsonPath: .spec.maxAddressesPerNamespace
      name: Quota
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PoolPolicy adds rules on tenancy and routing to some pools. Those on tenancy bind new
          allocations only: a holder that breaks one is reported, and keeps its address.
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
            description: |-
              PoolPolicySpec holds the rules. Where several policies cover a pool, the
              rules of all of them apply.
            properties:
              allowEgress:
                description: |-
                  AllowEgress lets a Service with an address of these pools make that the source of its
                  Pods' connections, by the annotation berthlb.io/egress. It needs the data plane.
                type: boolean
              announcedExternally:
                description: |-
                  AnnouncedExternally says that something else, such as the CNI, announces
                  these pools. Berth then only allocates from them.
                type: boolean
              dedicated:
                description: |-
                  Dedicated confines the namespaces that these pools name or select to their
                  dedicated pools, even when those are full.
                type: boolean
              delegate:
                description: |-
                  Delegate lets each namespace that these pools admit define pools of its own
                  from them. Its Services wait for such a pool.
                type: boolean
              gateways:
                description: |-
                  Gateways has at most one router for each IP family, as 203.0.113.1 or, with the length of
                  its subnet, 203.0.113.1/24. Packets from these pools' addresses leave through it, by the
                  link that it is on. It needs the data plane.
                items:
                  type: string
                type: array
              ipAddressPoolSelectors:
                description: IPAddressPoolSelectors adds the pools that match any
                  selector.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              ipAddressPools:
                description: IPAddressPools names pools of the installation namespace
                  or its ConfigMap.
                items:
                  type: string
                type: array
              maxAddressesPerNamespace:
                description: |-
                  MaxAddressesPerNamespace limits what one namespace holds or has been delegated in
                  all these pools together.
                format: int64
                type: integer
              maxLeases:
                description: MaxLeases limits how many addresses each of these pools
                  leases by DHCP. Unset, it is 32. It is at most 1024.
                format: int64
                type: integer
              prefixes:
                description: |-
                  Prefixes narrows the IPv6 prefixes that pools with "auto" addresses may follow, to those
                  that lie in one of these. Unset, they follow a global prefix, and no unique local one.
                items:
                  type: string
                type: array
              reservations:
                description: Reservations keeps addresses of these pools for named
                  Services.
                items:
                  description: Reservation keeps an address for a Service, which need
                    not exist yet.
                  properties:
                    address:
                      description: Address lies in one of the pools.
                      type: string
                    name:
                      description: Name is the Service's name.
                      type: string
                    namespace:
                      description: Namespace is the Service's namespace.
                      type: string
                  required:
                  - address
                  - name
                  - namespace
                  type: object
                type: array
              shareAcrossNamespaces:
                description: |-
                  ShareAcrossNamespaces, when false, lets only Services of one namespace
                  share an address. Unset, it is true, except on dedicated, delegated and
                  reserved addresses, which are never shared across namespaces.
                type: boolean
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        required:
        - spec
        type: object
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
  name: speakerstatuses.berthlb.io
spec:
  group: berthlb.io
  names:
    kind: SpeakerStatus
    listKind: SpeakerStatusList
    plural: speakerstatuses
    singular: speakerstatus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.stands
      name: Stands
      type: boolean
    - jsonPath: .status.handicaps
      name: Handicaps
      type: string
    - jsonPath: .status.peersUp
      name: BGP Up
      type: string
    - jsonPath: .status.dataplane.steering
      name: Steering
      type: boolean
    - jsonPath: .status.troubleCount
      name: Troubles
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          SpeakerStatus is what a node's speaker knows and the API does not. It is
          named after the node, and written only when it changes.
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
          status:
            description: |-
              Status is no subresource: there is no spec to guard, and one write is
              cheaper than two.
            properties:
              dataplane:
                description: Dataplane is absent unless the speaker runs with --dataplane.
                properties:
                  connections:
                    description: Connections counts the open connections that end
                      on the node. It is present only while the node is drained.
                    format: int64
                    type: integer
                  egressFaults:
                    description: EgressFaults lists at most 64 Services whose egress
                      does not work for some endpoint on the node.
                    items:
                      description: EgressFault is the first fault of one Service on
                        a node.
                      properties:
                        message:
                          description: Message says what was seen. It names nothing
                            of another namespace.
                          type: string
                        name:
                          description: Name is the Service's.
                          type: string
                        namespace:
                          description: Namespace is the Service's.
                          type: string
                        reason:
                          description: Reason is NotOwnPod, Overruled, NoPorts or
                            PodsUnknown.
                          type: string
                      required:
                      - message
                      - name
                      - namespace
                      - reason
                      type: object
                    type: array
                  error:
                    description: Error is why it does not.
                    type: string
                  gateways:
                    description: Gateways has an entry for each gateway of a pool.
                    items:
                      description: GatewayStatus is how a node reaches a gateway.
                      properties:
                        address:
                          description: Address is the gateway's.
                          type: string
                        error:
                          description: Error is why it is Unroutable.
                          type: string
                        link:
                          description: Link is the one that it is on. It is absent
                            if the node has found none.
                          type: string
                        pools:
                          description: Pools names those that this entry is for. It
                            is absent unless pools have routers with this address
                            on different links.
                          items:
                            type: string
                          type: array
                        state:
                          description: State is Asking, Answering, Silent or Unroutable.
                          type: string
                      required:
                      - address
                      - state
                      type: object
                    type: array
                  steering:
                    description: Steering is true while the kernel has the rules.
                    type: boolean
                type: object
              handicaps:
                description: |-
                  Handicaps names the rules that the node breaks, such as NotReady, Excluded
                  or Unhealthy. It then announces only what no better node can.
                items:
                  type: string
                type: array
              lease:
                description: Lease names the Lease that the speaker renews. Its reports
                  count only while it does.
                type: string
              links:
                description: Links lists the links that can carry ARP and NDP.
                items:
                  description: SpeakerLink is a network link of a node.
                  properties:
                    addresses:
                      description: Addresses lists at most 64 of the link's own addresses.
                        Only this node announces them.
                      items:
                        type: string
                      type: array
                    mac:
                      description: MAC is its Ethernet address.
                      type: string
                    name:
                      description: Name is the link's.
                      type: string
                    routers:
                      description: Routers lists the next hops of the node's default
                        routes that go by this link.
                      items:
                        type: string
                      type: array
                    segmentSubnets:
                      description: SegmentSubnets lists subnets that only other nodes
                        on the link's segment have addresses in.
                      items:
                        type: string
                      type: array
                    state:
                      description: |-
                        State is Up, Isolated (carrier, but nobody answers any more, or many frames are lost), Lost (carrier
                        has gone) or Down (no carrier, and never led to another speaker).
                      type: string
                    subnets:
                      description: Subnets lists the subnets that the link has addresses
                        in.
                      items:
                        type: string
                      type: array
                    wireless:
                      description: Wireless is true for a link that is used only for
                        want of a wired one.
                      type: boolean
                  required:
                  - name
                  - state
                  type: object
                type: array
              peers:
                description: Peers lists the BGP peers that select the node.
                items:
                  description: PeerStatus is how a node's session with a BGP peer
                    stands.
                  properties:
                    address:
                      description: Address is the router's, once that is known.
                      type: string
                    bfd:
                      description: BFD is Up, Init, Down or Unavailable. It is absent
                        without a profile.
                      type: string
                    defaultHoldTimeRefused:
                      description: |-
                        DefaultHoldTimeRefused is true if the router has refused the default hold time. The
                        node's next speaker then offers the longer one at once.
                      type: boolean
                    families:
                      description: Families lists those of IPv4 and IPv6 that the
                        session can send routes in, or has left routes in.
                      items:
                        type: string
                      type: array
                    gracefulRestart:
                      description: GracefulRestart is true if the router has agreed
                        to keep the routes through a restart.
                      type: boolean
                    holdTimeSeconds:
                      description: |-
                        HoldTimeSeconds is how long the router bears this node's silence. It is absent if
                        there is no session or no limit.
                      format: int32
                      type: integer
                    lastError:
                      description: LastError is why the last attempt or session ended.
                        It stays after the next succeeds.
                      type: string
                    name:
                      description: Name is the BGPPeer's. A peer in the ConfigMap
                        is named by its address.
                      type: string
                    prefixesDraining:
                      description: PrefixesDraining counts the routes that have the
                        graceful-shutdown community because the node is giving them
                        up.
                      format: int64
                      type: integer
                    prefixesSent:
                      description: PrefixesSent counts the routes that the router
                        has from this node.
                      format: int64
                      type: integer
                    routerID:
                      description: RouterID is the router's BGP identifier, once a
                        session has been up.
                      type: string
                    since:
                      description: Since is when the session last came up or went
                        down.
                      format: date-time
                      type: string
                    state:
                      description: State is Idle, Connecting, Established or Restarting.
                      type: string
                    vrf:
                      description: VRF is that of the session, if any.
                      type: string
                    warning:
                      description: Warning is what does not work as configured, although
                        the session may be up.
                      type: string
                  required:
                  - name
                  - prefixesSent
                  - since
                  - state
                  type: object
                type: array
              peersUp:
                description: PeersUp sums them up for a table, as "established/all".
                type: string
              prefixes:
                description: Prefixes lists at most 64 IPv6 prefixes of the links.
                  It is present only while a pool has "auto" addresses.
                items:
                  description: LinkPrefix is a /64 on one of a node's links.
                  properties:
                    link:
                      description: Link is the link's name.
                      type: string
                    prefix:
                      description: Prefix is written as 2001:db8::/64.
                      type: string
                    state:
                      description: State is Advertised, Configured or Deprecated.
                      type: string
                  required:
                  - link
                  - prefix
                  - state
                  type: object
                type: array
              stands:
                description: Stands is true if the node has a link with carrier and
                  no handicap.
                type: boolean
              troubleCount:
                description: TroubleCount counts them all.
                format: int64
                type: integer
              troubles:
                description: Troubles lists at most 64 of the node's troubles.
                items:
                  description: Trouble is something wrong that only the speaker can
                    see.
                  properties:
                    address:
                      description: Address is the address concerned. It is absent
                        if the whole node is.
                      type: string
                    mac:
                      description: MAC is that of the other host that answers for
                        the address.
                      type: string
                    message:
                      description: Message says what was seen and what to do.
                      type: string
                    node:
                      description: Node is that host's name, if it is a node.
                      type: string
                    reason:
                      description: |-
                        Reason is ForeignHost, KernelAnswers, ARPRateLimited, GossipBlocked,
                        FramesBlocked, PeerUnheard, LossyLink, TooManyLinks or RecordFull.
                      type: string
                    withheld:
                      description: Withheld is true if the address is not announced,
                        because another host had it first.
                      type: boolean
                  required:
                  - message
                  - reason
                  type: object
                type: array
              version:
                description: Version is the speaker's release.
                type: string
            type: object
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
  name: bfdprofiles.metallb.io
spec:
  group: metallb.io
  names:
    kind: BFDProfile
    listKind: BFDProfileList
    plural: bfdprofiles
    singular: bfdprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.passiveMode
      name: Passive Mode
      type: boolean
    - jsonPath: .spec.transmitInterval
      name: Transmit Interval
      type: integer
    - jsonPath: .spec.receiveInterval
      name: Receive Interval
      type: integer
    - jsonPath: .spec.detectMultiplier
      name: Multiplier
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: BFDProfile holds the BFD settings of the BGPPeers that name it.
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
            description: BFDProfileSpec holds the parameters of RFC 5880.
            properties:
              detectMultiplier:
                description: DetectMultiplier is how many lost packets end a session.
                  The default is 3.
                format: int64
                maximum: 255
                minimum: 2
                type: integer
              echoInterval:
                description: |-
                  EchoInterval is the shortest interval between echo packets, in
                  milliseconds. The default is 50.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
              echoMode:
                description: EchoMode sends echo packets on single-hop sessions.
                type: boolean
              minimumTtl:
                description: |-
                  MinimumTTL is the lowest TTL accepted on multihop sessions. The default
                  is 254.
                format: int64
                maximum: 254
                minimum: 1
                type: integer
              passiveMode:
                description: PassiveMode waits for the peer to start the session.
                type: boolean
              receiveInterval:
                description: |-
                  ReceiveInterval is the shortest interval between received control
                  packets, in milliseconds. The default is 300.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
              transmitInterval:
                description: |-
                  TransmitInterval is the shortest interval between sent control packets,
                  in milliseconds. The default is 300.
                format: int64
                maximum: 60000
                minimum: 10
                type: integer
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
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
  name: bgpadvertisements.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPAdvertisement
    listKind: BGPAdvertisementList
    plural: bgpadvertisements
    singular: bgpadvertisement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ipAddressPools
      name: IPAddressPools
      type: string
    - jsonPath: .spec.ipAddressPoolSelectors
      name: IPAddressPool Selectors
      type: string
    - jsonPath: .spec.peers
      name: Peers
      type: string
    - jsonPath: .spec.nodeSelectors
      name: Node Selectors
      priority: 10
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: BGPAdvertisement announces the addresses of some pools as BGP
          routes.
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
            description: BGPAdvertisementSpec says which routes go to which peers.
            properties:
              aggregationLength:
                default: 32
                description: AggregationLength is the prefix length of IPv4 routes.
                format: int32
                minimum: 1
                type: integer
              aggregationLengthV6:
                default: 128
                description: AggregationLengthV6 is the prefix length of IPv6 routes.
                format: int32
                type: integer
              communities:
                description: |-
                  Communities lists aliases, standard communities (a:b) and large
                  communities (large:a:b:c).
                items:
                  type: string
                type: array
              ipAddressPoolSelectors:
                description: IPAddressPoolSelectors adds the pools that match any
                  selector.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              ipAddressPools:
                description: |-
                  IPAddressPools names the pools to announce. With no names and no
                  selectors, all pools are announced.
                items:
                  type: string
                type: array
              localPref:
                description: LocalPref is the local preference sent to iBGP peers.
                format: int64
                type: integer
              nodeSelectors:
                description: NodeSelectors lets only the nodes that match any selector
                  announce.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              peers:
                description: Peers names the BGPPeers that get the routes. Empty means
                  all.
                items:
                  type: string
                type: array
              serviceSelectors:
                description: ServiceSelectors announces only the Services that match
                  any selector.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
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
  name: bgppeers.metallb.io
spec:
  group: metallb.io
  names:
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    singular: bgppeer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Established")].message
      name: Sessions
      type: string
    deprecated: true
    deprecationWarning: 'metallb.io/v1beta1 BGPPeer is deprecated: use metallb.io/v1beta2'
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is the deprecated version of the v1beta2 kind. Its fields are a subset
          of that version's, so the API server converts between them with no webhook.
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
            description: BGPPeerSpec has the fields of the same names in v1beta2.
            properties:
              bfdProfile:
                type: string
              ebgpMultiHop:
                type: boolean
              holdTime:
                type: string
              keepaliveTime:
                type: string
              myASN:
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              nodeSelectors:
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              password:
                type: string
              peerASN:
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              peerAddress:
                type: string
              peerPort:
                format: int64
                maximum: 65535
                minimum: 0
                type: integer
              routerID:
                type: string
              sourceAddress:
                type: string
            required:
            - myASN
            - peerASN
            - peerAddress
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Established")].message
      name: Sessions
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: BGPPeer is a router that speakers open BGP sessions to.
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
            description: BGPPeerSpec describes the session.
            properties:
              bfdProfile:
                description: BFDProfile names a BFDProfile, and turns BFD on.
                type: string
              connectTime:
                description: ConnectTime is the wait between attempts to connect,
                  in whole seconds.
                type: string
              disableMP:
                default: false
                description: |-
                  DisableMP is obsolete: a session carries one family unless
                  dualStackAddressFamily is set.
                type: boolean
              dualStackAddressFamily:
                default: false
                description: DualStackAddressFamily sends routes of both families
                  on this session.
                type: boolean
              dynamicASN:
                description: |-
                  DynamicASN accepts a router whose AS number equals myASN (internal), or
                  any other (external).
                enum:
                - internal
                - external
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop allows an external router that is several
                  hops away.
                type: boolean
              enableGracefulRestart:
                description: |-
                  EnableGracefulRestart asks the router to keep the routes while the speaker
                  restarts. True asks for 120s. Unset asks for 120s in an upgrade, and for 8s
                  otherwise. False turns it off.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is a duration of 0, or 3s and more. The default is three times
                  keepaliveTime, or 9s. If the router refuses 9s, the default is 90s.
                type: string
              interface:
                description: Interface is the link of an unnumbered session, or of
                  a link-local peerAddress.
                type: string
              keepaliveTime:
                description: KeepaliveTime is a duration. The default is a third of
                  holdTime.
                type: string
              localASN:
                description: LocalASN is shown to the router in place of myASN.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              myASN:
                description: MyASN is the cluster's AS number.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              nodeSelectors:
                description: NodeSelectors lets only the nodes that match any selector
                  open the session.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              password:
                description: Password is the TCP MD5 password. Set it or passwordSecret.
                type: string
              passwordSecret:
                description: |-
                  PasswordSecret names a kubernetes.io/basic-auth Secret that holds the
                  password.
                properties:
                  name:
                    description: Name is the Secret's.
                    type: string
                  namespace:
                    description: Namespace is always taken to be the installation
                      namespace.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              peerASN:
                description: PeerASN is the router's AS number. Set it or dynamicASN.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              peerAddress:
                description: PeerAddress is the router's address. Set it or interface.
                  A link-local address needs both.
                type: string
              peerPort:
                default: 179
                description: PeerPort is the router's TCP port. 0 means 179.
                format: int64
                maximum: 65535
                minimum: 0
                type: integer
              routerID:
                description: RouterID is the BGP identifier, written as an IPv4 address.
                type: string
              sourceAddress:
                description: SourceAddress is the local address to dial from.
                type: string
              vrf:
                description: VRF names the host VRF of the session.
                type: string
            required:
            - myASN
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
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
  name: communities.metallb.io
spec:
  group: metallb.io
  names:
    kind: Community
    listKind: CommunityList
    plural: communities
    singular: community
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Community gives names to BGP communities.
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
            description: CommunitySpec lists the names.
            properties:
              communities:
                description: Communities lists the aliases.
                items:
                  description: CommunityAlias is a name that BGPAdvertisements can
                    use for a community.
                  properties:
                    name:
                      description: Name stands for the value in an advertisement.
                      type: string
                    value:
                      description: Value is a:b or large:a:b:c.
                      type: string
                  type: object
                type: array
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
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
  name: configurationstates.metallb.io
spec:
  group: metallb.io
  names:
    kind: ConfigurationState
    listKind: ConfigurationStateList
    plural: configurationstates
    singular: configurationstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.result
      name: Result
      type: string
    - jsonPath: .status.errorSummary
      name: ErrorSummary
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          ConfigurationState says whether the controller, or one speaker, has set any
          configuration aside.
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
          status:
            description: ConfigurationStateStatus lists what was set aside.
            properties:
              conditions:
                description: Conditions has one for this program.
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
              errorSummary:
                description: ErrorSummary has one line for each object that was set
                  aside.
                type: string
              result:
                description: Result says whether all that this program has read is
                  in force.
                enum:
                - Valid
                - Invalid
                - Unknown
                type: string
            type: object
        type: object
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
  name: ipaddresspools.metallb.io
spec:
  group: metallb.io
  names:
    kind: IPAddressPool
    listKind: IPAddressPoolList
    plural: ipaddresspools
    singular: ipaddresspool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.autoAssign
      name: Auto Assign
      type: boolean
    - jsonPath: .spec.avoidBuggyIPs
      name: Avoid Buggy IPs
      type: boolean
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: IPAddressPool is a set of addresses for Services of type LoadBalancer.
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
            description: IPAddressPoolSpec says which addresses a pool has and who
              may have them.
            properties:
              addresses:
                description: |-
                  Addresses lists CIDRs, inclusive ranges (first-last) and single addresses
                  of either family. A tenant's pool may also ask for a size, such as /28.
                  The entry "dhcp" leases IPv4 addresses from the link's DHCP server. An entry such as
                  "auto::1:0/112" takes its upper 64 bits from the link's IPv6 prefix.
                items:
                  type: string
                type: array
              autoAssign:
                default: true
                description: |-
                  AutoAssign, when false, keeps the pool for Services that request it or an
                  address in it.
                type: boolean
              avoidBuggyIPs:
                default: false
                description: AvoidBuggyIPs leaves out IPv4 addresses that end in .0
                  or .255.
                type: boolean
              serviceAllocation:
                description: |-
                  ServiceAllocation pins the pool to some namespaces or Services. Pinned
                  pools are tried before the others.
                properties:
                  namespaceSelectors:
                    description: NamespaceSelectors admits the namespaces that match
                      any selector.
                    items:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                  namespaces:
                    description: Namespaces admits namespaces by name.
                    items:
                      type: string
                    type: array
                  priority:
                    description: 'Priority orders pinned pools: 1 is tried first,
                      and 0 last.'
                    format: int64
                    type: integer
                  serviceSelectors:
                    description: ServiceSelectors admits only the Services that match
                      any selector.
                    items:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                type: object
            required:
            - addresses
            type: object
          status:
            description: IPAddressPoolStatus reports how much of a pool is in use.
            properties:
              assignedIPv4:
                description: AssignedIPv4 counts the distinct IPv4 addresses in use.
                format: int64
                type: integer
              assignedIPv6:
                description: AssignedIPv6 counts the distinct IPv6 addresses in use.
                format: int64
                type: integer
              availableIPv4:
                description: AvailableIPv4 counts the other IPv4 addresses.
                format: int64
                type: integer
              availableIPv6:
                description: AvailableIPv6 counts the other IPv6 addresses, up to
                  the largest int64.
                format: int64
                type: integer
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
              parent:
                description: Parent describes the pool that a tenant's pool is delegated
                  from. The tenant may not read that pool.
                properties:
                  name:
                    description: Name is the pool's.
                    type: string
                  quota:
                    description: Quota is how many addresses the namespace may have.
                      It is absent if there is no limit.
                    format: int64
                    type: integer
                  ranges:
                    description: Ranges lists its addresses.
                    items:
                      type: string
                    type: array
                required:
                - name
                type: object
              ranges:
                description: Ranges lists the addresses that a tenant's pool was granted,
                  or those that a pool with "auto" addresses has now.
                items:
                  type: string
                type: array
            required:
            - assignedIPv4
            - assignedIPv6
            - availableIPv4
            - availableIPv6
            type: object
        required:
        - spec
        type: object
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
  name: l2advertisements.metallb.io
spec:
  group: metallb.io
  names:
    kind: L2Advertisement
    listKind: L2AdvertisementList
    plural: l2advertisements
    singular: l2advertisement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ipAddressPools
      name: IPAddressPools
      type: string
    - jsonPath: .spec.ipAddressPoolSelectors
      name: IPAddressPool Selectors
      type: string
    - jsonPath: .spec.interfaces
      name: Interfaces
      type: string
    - jsonPath: .spec.nodeSelectors
      name: Node Selectors
      priority: 10
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: L2Advertisement announces the addresses of some pools by ARP
          and NDP.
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
            description: L2AdvertisementSpec says which addresses are announced on
              which links.
            properties:
              interfaces:
                description: Interfaces names the links to announce on. Empty means
                  every usable link.
                items:
                  type: string
                type: array
              ipAddressPoolSelectors:
                description: IPAddressPoolSelectors adds the pools that match any
                  selector.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              ipAddressPools:
                description: |-
                  IPAddressPools names the pools to announce. With no names and no
                  selectors, all pools are announced.
                items:
                  type: string
                type: array
              nodeSelectors:
                description: NodeSelectors lets only the nodes that match any selector
                  announce.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              preferredNodeSelectors:
                description: |-
                  PreferredNodeSelectors ranks the nodes: the highest sum of matching
                  weights announces.
                items:
                  description: PreferredNodeSelector adds a weight to the nodes that
                    it matches.
                  properties:
                    preference:
                      description: Preference matches the nodes' labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    weight:
                      description: Weight is added to each node that matches.
                      format: int32
                      maximum: 100
                      minimum: 1
                      type: integer
                  required:
                  - preference
                  - weight
                  type: object
                type: array
              serviceSelectors:
                description: ServiceSelectors announces only the Services that match
                  any selector.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
            type: object
          status:
            description: ReadyStatus is the status that all configuration kinds share.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, which says whether this version of the object is
                  in force, and why not. A BGPPeer also has Established, which counts its sessions.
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
            type: object
        type: object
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
  name: servicebgpstatuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceBGPStatus
    listKind: ServiceBGPStatusList
    plural: servicebgpstatuses
    singular: servicebgpstatus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: ServiceBGPStatus says to which peers one node advertises a Service.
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
            description: NoSpec is the spec of a kind that only reports.
            type: object
          status:
            description: BGPAnnouncement is the status of a ServiceBGPStatus.
            properties:
              node:
                description: Node is the one that announces.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
              peers:
                description: Peers names BGPPeers, sorted.
                items:
                  type: string
                type: array
              serviceName:
                description: ServiceName is the Service's name.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
              serviceNamespace:
                description: ServiceNamespace is the Service's namespace.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
            type: object
        type: object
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
  name: servicel2statuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceL2Status
    listKind: ServiceL2StatusList
    plural: servicel2statuses
    singular: servicel2status
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Allocated Node
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: ServiceL2Status says which node answers ARP and NDP for a Service.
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
            description: NoSpec is the spec of a kind that only reports.
            type: object
          status:
            description: L2Announcement is the status of a ServiceL2Status.
            properties:
              interfaces:
                description: Interfaces lists the configured links. It is absent when
                  all are used.
                items:
                  description: Interface names a network link.
                  properties:
                    name:
                      description: Name is the link's.
                      type: string
                  type: object
                type: array
              node:
                description: Node is the one that announces.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
              serviceName:
                description: ServiceName is the Service's name.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
              serviceNamespace:
                description: ServiceNamespace is the Service's namespace.
                type: string
                x-kubernetes-validations:
                - message: this field cannot be changed
                  rule: self == oldSelf
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [""]
    resources: [services, namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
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
    resourceNames: ["metallb-system"]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Whoever is bound to this with a ClusterRoleBinding may scrape Berth.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-metrics-reader
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-speaker
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
rules:
  - apiGroups: [""]
    resources: [services, nodes]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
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
# Bind this with a RoleBinding in the tenant's namespace, never in Berth's and
# never with a ClusterRoleBinding. It grants no status: whoever writes a
# Service's status chooses its address.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-tenant
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups: [metallb.io]
    resources: [ipaddresspools]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [berthlb.io]
    resources: [listeners]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [berthlb.io]
    resources: [podlisteners]
    verbs: [get, list, watch]
  # kubectl berth explain compares a Service's ports with these.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  # Events say why a pool or a request was refused.
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
---
# Whoever has the role view, edit or admin in a namespace may read its pools, and so its quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-viewer
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [metallb.io]
    resources: [ipaddresspools]
    verbs: [get, list, watch]
  - apiGroups: [berthlb.io]
    resources: [listeners, podlisteners]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: "berth-controller", namespace: "metallb-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-speaker
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-speaker}
subjects:
  - {kind: ServiceAccount, name: "berth-speaker", namespace: "metallb-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
rules:
  - apiGroups: [metallb.io]
    resources:
      - bfdprofiles
      - bgpadvertisements
      - bgppeers
      - communities
      - configurationstates
      - ipaddresspools
      - l2advertisements
      - servicebgpstatuses
      - servicel2statuses
    verbs: [get, list, watch]
  - apiGroups: [metallb.io]
    resources:
      - bfdprofiles/status
      - bgpadvertisements/status
      - bgppeers/status
      - communities/status
      - configurationstates/status
      - ipaddresspools/status
      - l2advertisements/status
      - servicebgpstatuses/status
      - servicel2statuses/status
    verbs: [patch]
  - apiGroups: [berthlb.io]
    resources:
      - addressleases
      - bgppolicies
      - poolpolicies
      - speakerstatuses
    verbs: [get, list, watch]
  - apiGroups: [berthlb.io]
    resources:
      - addressleases/status
      - bgppolicies/status
      - poolpolicies/status
      - speakerstatuses/status
    verbs: [patch]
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
  # The speakers' gossip key, and the passwords of the last valid BGPPeers.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-last-valid-passwords]
    verbs: [update]
  # Its own Lease, and the speakers' heartbeats.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-speaker
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: [metallb.io]
    resources:
      - bfdprofiles
      - bgpadvertisements
      - bgppeers
      - communities
      - configurationstates
      - ipaddresspools
      - l2advertisements
      - servicebgpstatuses
      - servicel2statuses
    verbs: [get, list, watch]
  - apiGroups: [berthlb.io]
    resources:
      - addressleases
      - bgppolicies
      - poolpolicies
      - speakerstatuses
    verbs: [get, list, watch]
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicel2statuses/status, servicebgpstatuses, servicebgpstatuses/status, configurationstates, configurationstates/status]
    verbs: [create, update, patch, delete]
  - apiGroups: [berthlb.io]
    resources: [speakerstatuses]
    verbs: [create, update]
  - apiGroups: [berthlb.io]
    resources: [addressleases/status]
    verbs: [update]
  # Each speaker has a Lease that is named after its node, so no name can be listed here.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch, list, watch]
  # A stopping speaker reads its own Pod, to tell an upgrade from a shutdown of the node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: "berth-controller", namespace: "metallb-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-speaker
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-speaker}
subjects:
  - {kind: ServiceAccount, name: "berth-speaker", namespace: "metallb-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-speaker
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: speaker
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: speaker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "berth"
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: speaker
    spec:
      serviceAccountName: "berth-speaker"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "system-node-critical"
      hostNetwork: true
      tolerations:
        # Kubernetes adds the other taints that leave a node running.
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/unreachable, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      containers:
        - name: speaker
          image: "localhost/berth/speaker:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          ports:
            - {name: monitoring, containerPort: 9120}
          args:
            - --namespace=metallb-system
            - --pod-name=$(POD_NAME)
            - --log-level=info
            - --metrics-scheme=https
            - --config=config
            - --node-name=$(NODE_NAME)
            - --ml-bindport=7946
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 17472}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: 17472}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            # A process that is not UID 0 loses an added capability when it starts.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_RAW]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: "metallb-system"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "berth"
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: "berth-controller"
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: "system-cluster-critical"
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: "berth"
                    app.kubernetes.io/instance: "berth"
                    app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "localhost/berth/controller:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          ports:
            - {name: monitoring, containerPort: 9120}
          args:
            - --namespace=metallb-system
            - --pod-name=$(POD_NAME)
            - --log-level=info
            - --metrics-scheme=https
            - --config=config
            - --tenant-configmaps=false
            - --orphan-grace=1h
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
