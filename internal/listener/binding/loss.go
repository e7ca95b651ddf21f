package binding

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/v1alpha1"
)

const (
	// maxLost bounds PodListener.Lost and PodListener.Unread, for a Pod that outlives many addresses.
	maxLost = 16
	// readTime is how long after its start a program may still be reading its files. It also
	// covers the driver's delay, and a node's clock that differs from the controller's.
	readTime = time.Minute
)

// Eviction asks for a Pod to be replaced.
type Eviction struct {
	Pod string
	UID types.UID
}

// account compares what a volume was told before with the addresses that lead to its Pod now.
// A volume that waits for some other reason keeps those that still do.
func (d *decider) account(entry, before v1alpha1.PodListener, e exposure, pod *Pod) v1alpha1.PodListener {
	var held []v1alpha1.IngressAddress
	if e.svc != nil {
		held = e.addresses(pod.Node)
	}
	holds := func(a v1alpha1.IngressAddress) bool { return e.among(held, a) }
	var read []v1alpha1.IngressAddress
	read, entry.Unread = d.sortOut(before, entry.IngressAddresses, e, pod.Started)
	for i := range entry.Unread {
		if u := &entry.Unread[i]; holds(u.IngressAddress) {
			u.Until = nil
		} else if u.Until == nil {
			u.Until = new(metav1.NewTime(d.now))
		}
	}
	for _, a := range read {
		if !holds(a) && len(entry.Lost) < maxLost {
			entry.Lost = append(entry.Lost, a)
		}
	}
	if entry.Waiting == "" {
		return entry
	}
	for _, a := range before.IngressAddresses {
		if holds(a) {
			entry.IngressAddresses = append(entry.IngressAddresses, a)
		}
	}
	// An earlier release left no record of a loss, so a Listener that is known to have no address counts too.
	entry.Withdrawn = len(entry.IngressAddresses) == 0 && (len(entry.Lost) > 0 || entry.ListenerName != "" && len(held) == 0)
	return entry
}

// sortOut divides the addresses that a volume has had into those that its Pod may have read, and the
// others. Those that it is given now join the others, if no container has started lately.
func (d *decider) sortOut(before v1alpha1.PodListener, given []v1alpha1.IngressAddress, e exposure, started time.Time) (read []v1alpha1.IngressAddress, unread []v1alpha1.UnreadAddress) {
	read = slices.Clone(before.Lost)
	var accounted []v1alpha1.IngressAddress
	for _, u := range before.Unread {
		switch {
		case started.Before(u.Since.Add(-readTime)):
			unread = append(unread, u)
		case u.Until == nil || started.Before(u.Until.Add(readTime)):
			read = append(read, u.IngressAddress)
		default:
			continue
		}
		accounted = append(accounted, u.IngressAddress)
	}
	for _, a := range before.IngressAddresses {
		if !e.among(accounted, a) {
			read = append(read, a)
		}
	}
	// If no address is known to have been read, the record may have been lost, and the Pod may have read any.
	if len(read) == 0 || started.IsZero() || !started.Before(d.now.Add(-readTime)) {
		return read, unread
	}
	for _, a := range given {
		if !e.among(read, a) && !e.among(accounted, a) && len(unread) < maxLost {
			unread = append(unread, v1alpha1.UnreadAddress{IngressAddress: a, Since: metav1.NewTime(d.now)})
		}
	}
	return read, unread
}

// among reports whether a list has an address.
func (e exposure) among(all []v1alpha1.IngressAddress, a v1alpha1.IngressAddress) bool {
	return slices.ContainsFunc(all, func(other v1alpha1.IngressAddress) bool {
		return other.Address == a.Address && (!e.onNodes() || !renumbered(a.Ports, other.Ports))
	})
}

// renumbered reports whether a port has another number now. Node ports are part of the
// address, since another Service may get them.
func renumbered(before, now map[string]int32) bool {
	for name, port := range before {
		if other, ok := now[name]; ok && other != port {
			return true
		}
	}
	return false
}

// restart has a Pod replaced if it may still advertise a lost address. Most programs read
// their files only once.
func (d *decider) restart(pod *Pod, told v1alpha1.PodListenersSpec) {
	lost := lostBy(told)
	if len(lost) == 0 || pod.Terminating || pod.Rereads {
		return
	}
	d.evict(pod, "AddressLost", "its listener volume has lost "+strings.Join(lost, ", "))
}

// evict has a Pod replaced if it has a controller, and says why.
func (d *decider) evict(pod *Pod, reason, cause string) {
	next := "no controller would replace the Pod, so restart it yourself"
	if pod.Controlled {
		next = "the Pod is evicted, unless that changes at once"
		d.Evictions = append(d.Evictions, Eviction{pod.Name, pod.UID})
	}
	d.Warnings = append(d.Warnings, Warning{Ref{KindPod, pod.Name}, pod.UID, reason, cause + "; " + next})
}

func lostBy(told v1alpha1.PodListenersSpec) (addresses []string) {
	for _, entry := range told.Listeners {
		for _, a := range entry.Lost {
			addresses = append(addresses, a.Address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
