package speaker

import (
	"maps"
	"net/netip"
	"slices"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/dataplane"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/layer2/failover"
)

// egress tells the data plane which of the node's Pods send from a Service's address, and which node a reply is for.
type egress struct {
	shared
	plane *dataplane.Plane
	hosts *hosting

	// senders has the addresses that each Service sends from, and ports each node's source ports of such an address.
	senders map[kube.Key][]netip.Addr
	ports   map[netip.Addr]map[string]host.PortRange
	// outdated says that the translations must be worked out again.
	outdated bool
	faults   []v1alpha1.EgressFault

	inside *inside
	// started is true after the first update, which takes in all Services.
	started bool
}

func newEgress(s shared, plane *dataplane.Plane, hosts *hosting) *egress {
	return &egress{
		shared: s, plane: plane, hosts: hosts, inside: newInside(s, plane),
		senders: map[kube.Key][]netip.Addr{}, ports: map[netip.Addr]map[string]host.PortRange{},
	}
}

// update follows the Services, Pods and nodes. It returns the addresses whose source ports may have changed.
func (e *egress) update(u update, report *failover.Report) (addrs []netip.Addr) {
	changed := slices.Collect(maps.Keys(u.services))
	if u.before != nil || !e.started {
		changed, e.started = slices.AppendSeq(changed, e.cluster.serviceKeys()), true
	} else if len(u.nodes) > 0 {
		changed = slices.AppendSeq(changed, maps.Keys(e.senders))
	}
	// A sharer's ports bound the source ports too.
	addrs = slices.Clone(u.vacated)
	for _, key := range changed {
		addrs = append(addrs, e.setSender(key)...)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	addrs = slices.DeleteFunc(slices.Compact(addrs), func(addr netip.Addr) bool { return !e.divide(addr) })
	e.outdated = e.inside.update(len(e.senders) > 0, len(u.nodes) > 0, report) || e.outdated || len(addrs) > 0
	return addrs
}

// setSender returns the addresses of a Service that it, or a sharer, sends from or has sent from.
func (e *egress) setSender(key kube.Key) (addrs []netip.Addr) {
	before := e.senders[key]
	delete(e.senders, key)
	if s := e.cluster.services.Get(key); s != nil {
		weigher := steering.Weigher{Model: e.cluster.model}
		for _, addr := range s.egress.Permitted(e.cluster.model, s.proven) {
			// The status may still show an address whose lease is lost.
			if slices.Contains(e.cluster.sharing.Addresses(key), addr) && e.cluster.nodeAddrs[addr] == 0 && weigher.Advertises(e.cluster.service(key), addr) {
				e.senders[key] = append(e.senders[key], addr)
			}
		}
	}
	for _, addr := range e.cluster.sharing.Addresses(key) {
		if e.ports[addr] != nil {
			addrs = append(addrs, addr)
		}
	}
	return slices.Concat(addrs, before, e.senders[key])
}

// divide gives out an address's source ports, and reports whether Pods send or have sent from it.
func (e *egress) divide(addr netip.Addr) (used bool) {
	used = e.ports[addr] != nil
	delete(e.ports, addr)
	var senders []string
	var taken []steering.Port
	sharers := e.cluster.sharing.Services(addr)
	if !slices.ContainsFunc(sharers, func(key kube.Key) bool { return slices.Contains(e.senders[key], addr) }) {
		return used
	}
	for _, key := range sharers {
		if slices.Contains(e.senders[key], addr) {
			senders = append(senders, e.cluster.endpoints.Nodes(key, iprange.FamilyOf(addr))...)
		}
		for _, port := range e.cluster.services.Get(key).ports {
			taken = append(taken, port.Port)
		}
	}
	var nodes []*eligibility.Node
	for n := range e.cluster.nodes.Values() {
		nodes = append(nodes, &n.Node)
	}
	slices.Sort(senders)
	e.ports[addr] = host.SourcePorts(nodes, senders, taken)
	return true
}

// replies returns where an address's replies go. Nodes has the steering nodes on each link.
func (e *egress) replies(addr netip.Addr, nodes map[steering.LinkIndex]map[string]*eligibility.Node) (replies []steering.Replies) {
	if e.ports[addr] == nil {
		return nil
	}
	for _, link := range slices.Sorted(maps.Keys(nodes)) {
		r := steering.Replies{Link: link, Owners: map[uint16]string{}}
		for node, ports := range e.ports[addr] {
			if node != e.options.node && nodes[link][node] != nil {
				r.Owners[ports.Slice()] = node
			}
		}
		replies = append(replies, r)
	}
	return replies
}

// translate gives the data plane the translations of the node's Pods, if they may have changed.
func (e *egress) translate(rerouted bool) {
	if !e.outdated && !rerouted {
		return
	}
	var requests []host.Request
	for key, addrs := range e.senders {
		endpoints := e.cluster.endpoints.Addresses(key, e.options.node)
		for _, addr := range addrs {
			requests = append(requests, host.Request{
				Service: key, Created: e.cluster.services.Get(key).created,
				Endpoints:   slices.DeleteFunc(slices.Clone(endpoints), func(pod netip.Addr) bool { return pod.Is4() != addr.Is4() }),
				Translation: host.Translation{Source: addr, Ports: e.ports[addr][e.options.node], Path: e.hosts.pathOf(addr)},
			})
		}
	}
	translations, faults := host.Translate(requests, e.inside.localPods(), e.inside.inherited)
	e.plane.SetTranslations(translations)
	e.outdated, e.faults = false, faults
}
