---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
