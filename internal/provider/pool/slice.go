package pool

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/provider/balancer"
)

// maxBackends is the API server's limit on one EndpointSlice.
const maxBackends = 1000

// Forwards reports whether an owner's EndpointSlice, which may be nil, has the target of each port.
func Forwards(slice *discoveryv1.EndpointSlice, ports []balancer.Port) bool {
	return slice != nil && !slices.ContainsFunc(ports, func(p balancer.Port) bool {
		return !slices.ContainsFunc(slice.Ports, func(has discoveryv1.EndpointPort) bool {
			return ptr.Deref(has.Port, 0) == p.Target && ptr.Deref(has.Protocol, "") == p.Protocol
		})
	})
}

// ensureSlice changes all backends in one write, and returns their states.
func (p *Provider) ensureSlice(ctx context.Context, r *balancer.Request, svc *corev1.Service) (map[netip.Addr]v1alpha1.BackendState, error) {
	objects := kube.EndpointSlices.In(p.Client, r.Namespace)
	have, err := get(ctx, objects, slicePart, r.Owner)
	if err != nil {
		return nil, p.cancelIfForeign(err, r.Owner, slicePart)
	}
	wasReady := map[netip.Addr]bool{}
	for _, e := range have.Endpoints {
		if addr, err := netip.ParseAddr(e.Addresses[0]); err == nil {
			wasReady[addr] = ptr.Deref(e.Conditions.Ready, true)
		}
	}
	all := slices.Compact(slices.SortedFunc(slices.Values(slices.AppendSeq(slices.Clone(r.Backends), maps.Keys(wasReady))), netip.Addr.Compare))

	// Until this process has checked a backend, the state in the EndpointSlice holds.
	states := p.Checks.follow(r.Owner, r.Check, all)
	presumed := maps.Clone(states)
	for addr, state := range states {
		if state == v1alpha1.BackendChecking && wasReady[addr] {
			presumed[addr] = v1alpha1.BackendHealthy
		}
	}
	if r.MayRemove(presumed) || len(all) > maxBackends {
		all, states = r.Backends, p.Checks.follow(r.Owner, r.Check, r.Backends)
	}
	// If no backend passes, all get traffic. The check itself is then probably at fault, and a new
	// cluster's first machine needs the endpoint before it is ready.
	nonePasses := !slices.ContainsFunc(all, func(addr netip.Addr) bool { return presumed[addr] == v1alpha1.BackendHealthy })

	want := have.DeepCopy()
	mark(&want.ObjectMeta, r)
	want.Labels[discoveryv1.LabelServiceName], want.Labels[discoveryv1.LabelManagedBy] = svc.Name, Manager
	want.AddressType, want.Ports, want.Endpoints = discoveryv1.AddressType(r.Family.String()), nil, nil
	for _, port := range r.Ports {
		own, err := servicePort(svc, port)
		if err != nil {
			// The old ports keep working until the Service has the new ones.
			want.Ports = have.Ports
			break
		}
		want.Ports = append(want.Ports, discoveryv1.EndpointPort{Name: &own.Name, Protocol: &port.Protocol, Port: &port.Target})
	}
	for _, addr := range all {
		ready := nonePasses || presumed[addr] == v1alpha1.BackendHealthy
		want.Endpoints = append(want.Endpoints, discoveryv1.Endpoint{Addresses: []string{addr.String()}, Conditions: discoveryv1.EndpointConditions{Ready: &ready}})
	}
	return states, put(p.Writes, r.Identity, slicePart, objects, have, want)
}
