package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AddressLease is one address from a DHCP server. The controller creates it for a Service of a pool with
// the address "dhcp", and deletes it when no Service needs it. The speakers talk to the server and write its status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.spec.owner`
// +kubebuilder:printcolumn:name="MAC",type=string,JSONPath=`.spec.hardwareAddress`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.address`
// +kubebuilder:printcolumn:name="Server",type=string,JSONPath=`.status.server`
// +kubebuilder:printcolumn:name="Ends",type=string,JSONPath=`.status.endsAt`
type AddressLease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AddressLeaseSpec   `json:"spec"`
	Status AddressLeaseStatus `json:"status,omitzero"`
}

// AddressLeaseSpec is who the DHCP client is, and what it asks for.
type AddressLeaseSpec struct {
	// Pool names the pool. Its L2Advertisements say which nodes ask, and on which links.
	Pool string `json:"pool"`

	// Owner is the Service's namespace and name, or its namespace and a hash of its sharing key.
	Owner string `json:"owner"`

	// Cluster identifies the cluster. A restored AddressLease passes it on to new ones.
	Cluster string `json:"cluster,omitempty"`

	// HardwareAddress follows from the cluster and the owner. The client identifier is 01, followed by this address.
	HardwareAddress string `json:"hardwareAddress"`

	// HostName is sent to the server, which may put it into its DNS.
	HostName string `json:"hostName,omitempty"`

	// Address is the one to ask for, while the status has none.
	Address string `json:"address,omitempty"`

	// Decline is an address that the client must give back, because it is in use. The controller removes
	// it when the status no longer has that address.
	Decline string `json:"decline,omitempty"`
}

// LeaseState is how an AddressLease stands.
type LeaseState string

// The states. An AddressLease has none until a speaker has something to say.
const (
	// LeaseSeeking has no address. The message says what the server has done, or not done.
	LeaseSeeking LeaseState = "Seeking"
	// LeaseBound has its address.
	LeaseBound LeaseState = "Bound"
	// LeaseOverdue has its address, but the server does not renew it.
	LeaseOverdue LeaseState = "Overdue"
	// LeaseEnded has lost its address: the lease ran out, the server refused it, or it was declined. The client seeks another.
	LeaseEnded LeaseState = "Ended"
)

// HasAddress reports whether the address may be used in that state.
func (s LeaseState) HasAddress() bool { return s == LeaseBound || s == LeaseOverdue }

// AddressLeaseStatus is what the server has last said.
type AddressLeaseStatus struct {
	// State is Seeking, Bound, Overdue or Ended.
	State LeaseState `json:"state,omitempty"`

	// Message says what is wrong, unless the state is Bound.
	Message string `json:"message,omitempty"`

	// Address is the leased one. In the state Ended, it is the one that was lost.
	Address string `json:"address,omitempty"`

	// Server is the DHCP server's identifier.
	Server string `json:"server,omitempty"`
	// ServerMAC is where its answer came from: the server itself, or a relay.
	ServerMAC string `json:"serverMAC,omitempty"`

	// Node has written this status.
	Node string `json:"node,omitempty"`
	// Link is where the server's answer came in.
	Link string `json:"link,omitempty"`

	// AnsweredAt is when the server last granted or refused the address, or when it was declined.
	AnsweredAt *metav1.MicroTime `json:"answeredAt,omitempty"`
	// Transaction is the ID of that exchange, in hexadecimal. It tells the nodes that have overheard it that this is no news.
	Transaction string `json:"transaction,omitempty"`
	// Declines counts the addresses that were declined in a row. Each doubles the pause before the client asks again.
	Declines int32 `json:"declines,omitempty"`

	// RenewAt is the lease's T1. The three times are absent if the lease has no end.
	RenewAt *metav1.Time `json:"renewAt,omitempty"`
	// RebindAt is its T2.
	RebindAt *metav1.Time `json:"rebindAt,omitempty"`
	// EndsAt is its end.
	EndsAt *metav1.Time `json:"endsAt,omitempty"`
	// DurationSeconds is how long the server has granted the lease for. Nodes whose clocks disagree go by this.
	DurationSeconds int64 `json:"durationSeconds,omitempty"`
}

// AddressLeaseList is a list of AddressLease objects.
//
// +kubebuilder:object:root=true
type AddressLeaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AddressLease `json:"items"`
}
