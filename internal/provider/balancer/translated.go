package balancer

import (
	"iter"
	"net/netip"
	"slices"

	"berthlb.io/berth/internal/kube/machine"
)

// NodesAmong returns the names of the Nodes that are among the backends.
func (r *Request) NodesAmong(nodes []*machine.Machine) map[string]bool {
	names := map[string]bool{}
	for _, n := range nodes {
		for _, addr := range n.Addresses {
			if _, found := slices.BinarySearchFunc(r.Backends, addr, netip.Addr.Compare); found {
				names[n.Name] = true
			}
		}
	}
	return names
}

// RefuseTranslated refuses a target that one of some nodes translates. A kernel translates a
// connection once, so the node that has the endpoint could not reach such a port of its own.
func (r *Request) RefuseTranslated(nodes map[string]bool, all iter.Seq[*machine.Translated]) error {
	for _, p := range r.Ports {
		var uses []string
		for t := range all {
			if (t.Node == "" || nodes[t.Node]) && slices.Contains(t.Ports, machine.Port{Protocol: p.Protocol, Number: p.Target}) {
				uses = append(uses, t.Describe(r.Namespace))
			}
		}
		if len(uses) > 0 {
			return Refuse(Unsupported, "the target port %d is %s, which the provider pool cannot reach on the node that has the endpoint; "+
				"give those Pods a Service of type LoadBalancer, or run them with hostNetwork", p.Target, slices.Min(uses))
		}
	}
	return nil
}
