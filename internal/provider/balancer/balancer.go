// Package balancer describes a managed load balancer in plain values. It decides which
// balancer a LoadBalancer or a Service needs, who may have one, and what to report.
package balancer

import (
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/iprange"
)

// The kinds of object that have balancers.
const (
	KindLoadBalancer = "LoadBalancer"
	KindService      = "Service"
)

// Owner names the object that a balancer belongs to. It is the same in every cluster that the
// object passes through, so a provider derives its names from it.
type Owner struct{ Kind, Namespace, Name string }

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// Identity tells a provider which balancer is meant.
type Identity struct {
	Owner
	// Adopt is the ID of a balancer that is somebody else's, or empty.
	Adopt string
	// UID is the owner's in this cluster.
	UID types.UID
	// Host is the endpoint that clients have been given, if any. It distinguishes a moved or
	// restored object from an object of the same name in another cluster.
	Host string
	// Keep says that the balancer is to outlast the owner.
	Keep bool
	// Moved says that a copy in another cluster has the balancer now.
	Moved bool
}

// HostField names where the owner has its Host.
func (id Identity) HostField() string {
	if id.Kind == KindService {
		return "the annotation " + v1alpha1.AnnotationEndpoint
	}
	return "spec.endpoint.host"
}

// Request is the balancer that is wanted.
type Request struct {
	Identity
	Family iprange.Family
	Ports  []Port
	// Backends is sorted.
	Backends []netip.Addr
	Check    Check
	// Service is the owner's labels, requests and spec, if the backends are its node ports.
	Service *corev1.Service
	// Standby says that the owner has no Machine that runs here, as during a move. It then takes
	// no balancer from another copy of itself.
	Standby bool
}

// Port is forwarded to the backends' Target.
type Port struct {
	Protocol       corev1.Protocol
	Number, Target int32
}

// Check is how to ask a backend for its health.
type Check struct {
	// Scheme is tcp, http or https. Only the last two have a Path.
	Scheme, Path string
	Port         int32
}

// URL returns the check of one backend.
func (c Check) URL(backend netip.Addr) string {
	return c.Scheme + "://" + netip.AddrPortFrom(backend, uint16(c.Port)).String() + c.Path
}

// Result is the state of a balancer.
type Result struct {
	ID string
	// Host is empty until the balancer has an address or a name.
	Host string
	// Pending says what it waits for, if it cannot carry traffic yet.
	Pending string
	// Unserved says which port can use none of the backends, whatever their health.
	Unserved string
	// Note is anything else that the owner should know.
	Note string
	// Backends is those that it has, stale ones too. It is nil if the provider keeps none.
	Backends map[netip.Addr]v1alpha1.BackendState
	// Recheck, unless zero, is how soon to ask again, because the Result may change without notice.
	Recheck time.Duration
}

// MayRemove reports whether a balancer may lose the backends that the Request no longer lists.
// They stay while they are the only healthy ones and the Request lists others.
func (r *Request) MayRemove(states map[netip.Addr]v1alpha1.BackendState) bool {
	healthy, successors := 0, 0
	for _, state := range states {
		if state == v1alpha1.BackendHealthy {
			healthy++
		}
	}
	for _, addr := range r.Backends {
		if states[addr] == v1alpha1.BackendHealthy {
			successors++
		}
	}
	return successors > 0 || healthy == 0 || len(r.Backends) == 0
}

// Reason is that of an owner's condition.
type Reason string

// The reasons. Only the first makes the condition true.
const (
	Ready            Reason = "Ready"
	Pending          Reason = "Pending"
	NoBackends       Reason = "NoBackends"
	NoHealthyBackend Reason = "NoHealthyBackend"
	Invalid          Reason = "Invalid"
	Unsupported      Reason = "Unsupported"
	ProviderNotFound Reason = "ProviderNotFound"
	NotAdmitted      Reason = "NotAdmitted"
	Conflict         Reason = "Conflict"
	EndpointLost     Reason = "EndpointLost"
	ProviderError    Reason = "ProviderError"
)

// RefusalError is a problem that a person has to fix.
type RefusalError struct {
	Reason  Reason
	Message string
}

func (e *RefusalError) Error() string { return e.Message }

// Refuse returns a RefusalError.
func Refuse(reason Reason, format string, args ...any) error {
	return &RefusalError{reason, fmt.Sprintf(format, args...)}
}
