package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PodListeners has the addresses in each of one Pod's listener volumes. It is named
// pod-UID, and written by Berth alone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=podlisteners,singular=podlistener
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.metadata.ownerReferences[0].name`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PodListeners struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PodListenersSpec `json:"spec"`
}

// PodListenersSpec is the content of a PodListeners.
type PodListenersSpec struct {
	// Listeners is by the volume's name in the Pod.
	Listeners map[string]PodListener `json:"listeners"`
}

// ListenerScope says whose an address is.
type ListenerScope string

// The scopes. An address of a node changes when the Pod runs on another.
const (
	ScopeNode    ListenerScope = "Node"
	ScopeCluster ListenerScope = "Cluster"
)

// PodListener is one volume.
type PodListener struct {
	// VolumeID is what the kubelet calls the volume.
	VolumeID string `json:"volumeID"`

	// ListenerName names the Listener that the volume mounts.
	ListenerName string `json:"listenerName,omitempty"`

	// Scope is Node or Cluster.
	Scope ListenerScope `json:"scope,omitempty"`

	// IngressAddresses has the default one first.
	IngressAddresses []IngressAddress `json:"ingressAddresses,omitempty"`

	// Waiting says why the Pod may not start. If it runs already, IngressAddresses has those that it keeps.
	Waiting string `json:"waiting,omitempty"`

	// Withdrawn says that the volume must show no address.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// Lost lists the addresses that the Pod may have read, and that no longer lead to it.
	Lost []IngressAddress `json:"lost,omitempty"`

	// Unread lists the addresses that came while the Pod ran, and with which none of its containers has started.
	Unread []UnreadAddress `json:"unread,omitempty"`
}

// UnreadAddress is an address, with the time for which a volume has shown it.
type UnreadAddress struct {
	IngressAddress `json:",inline"`

	// Since is when the volume first got the address.
	Since metav1.Time `json:"since"`

	// Until is when the volume lost the address. It is absent while the volume has it.
	Until *metav1.Time `json:"until,omitempty"`
}

// PodListenersList is a list of PodListeners objects.
//
// +kubebuilder:object:root=true
type PodListenersList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodListeners `json:"items"`
}
