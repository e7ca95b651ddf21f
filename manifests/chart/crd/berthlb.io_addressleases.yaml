---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
