package speaker

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/config/store"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
	"berthlb.io/berth/internal/layer2"
)

// announced is what announcing needs of a Service that has an address.
type announced struct {
	uid    types.UID
	labels labels.Set
	local  bool
	// unsteered counts without the data plane too, since all speakers must find the same candidates.
	unsteered bool
	addrs     []netip.Addr
	// foreign is those of addrs that Berth has no record of assigning.
	foreign []netip.Addr
	// leased is its Assignment of an address from a DHCP server, if it has one.
	leased *service.Assignment
	// unchecked is that address, until layer 2 has found that no other host has it.
	unchecked netip.Addr
	// egress counts without the data plane too, as unsteered does. The next two are set only if it is wanted.
	egress  service.EgressRequest
	created time.Time
	// proven is those of addrs that Berth has assigned and that have worked, so that no other host has them.
	proven []netip.Addr
	// ports and byClient are empty without the data plane.
	ports    []steering.NamedPort
	byClient bool
}

// node is a Node at a resource version.
type node layer2.Node

// deleted reports whether a Node is gone (n is nil) or is about to go.
func (n *node) deleted() bool { return n == nil || n.Conditions&eligibility.Deleted != 0 }

// cluster is the speaker's view of the API, whatever the protocol.
type cluster struct {
	kube.Watchers
	source   *store.Source
	services *kube.Mirror[announced]
	slices   *kube.Mirror[inventory.Slice]
	nodes    *kube.Mirror[node]

	model     *config.Model
	resolved  bool
	endpoints inventory.Endpoints
	sharing   eligibility.Sharing
	// nodeAddrs counts the Nodes that have an address.
	nodeAddrs map[netip.Addr]int
	// lessees is the owners of the leases that Services show, and granted what those leases allow.
	lessees map[string]bool
	granted grants
}

// update is the input of the components: how the cluster has changed.
type update struct {
	// before is the model that has been replaced, if one has.
	before *config.Model
	nodes  []kube.Change[node]
	// services may need to be announced differently. Each address in vacated has lost a Service.
	services map[kube.Key]bool
	vacated  []netip.Addr
	// newServices counts those that had no address before.
	newServices int
	// healthy is the result of the health check, and stopping is true in the last update.
	healthy, stopping bool
}

func newCluster(d *daemon.Daemon, o Options, wake kube.Signal) *cluster {
	countsPods := func(node string) bool { return o.dataplane || node == o.node }
	c := &cluster{
		source:    store.New(d.Client, store.Options{Namespace: d.Namespace, ConfigMap: d.ConfigMap}, wake),
		services:  kube.NewMirror(kube.Services.In(d.Client, ""), wake, func(svc *corev1.Service) *announced { return announcedFrom(svc, d.LBClass, o) }),
		slices:    kube.NewMirror(kube.EndpointSlices.In(d.Client, "").Labelled(inventory.SliceSelector), wake, inventory.EndpointSliceWithPods(countsPods)),
		nodes:     kube.NewMirror(kube.Nodes.In(d.Client, ""), wake, func(n *corev1.Node) *node { return nodeFrom(n, o) }),
		model:     &config.Model{},
		nodeAddrs: map[netip.Addr]int{},
	}
	c.Watchers = kube.Watchers{c.source, c.services, c.slices, c.nodes}
	return c
}

func announcedFrom(svc *corev1.Service, class string, o Options) *announced {
	s := service.From(svc, class)
	if s == nil || len(s.Addrs) == 0 {
		return nil
	}
	a := &announced{uid: s.UID, labels: s.Labels, local: s.Local, unsteered: s.Unsteered, egress: s.Egress, addrs: s.Addrs}
	if o.dataplane {
		a.ports, a.byClient = service.NamedPortsOf(svc), svc.Spec.SessionAffinity == corev1.ServiceAffinityClientIP
	}
	for _, addr := range s.Addrs {
		assignment, assigned := s.Record.Of(addr)
		if !assigned {
			a.foreign = append(a.foreign, addr)
		} else if s.Egress == service.WantsEgress && !assignment.Tentative {
			a.created, a.proven = s.Created, append(a.proven, addr)
		}
		if assignment.Lease != "" {
			a.leased = &service.Assignment{Addr: addr, Pool: assignment.Pool, Lease: assignment.Lease}
			if assignment.Tentative {
				a.unchecked = addr
			}
		}
	}
	return a
}

func nodeFrom(n *corev1.Node, o Options) *node {
	plain := &node{Node: inventory.Node(n)}
	if o.ignoreExcludeLB {
		plain.Conditions &^= eligibility.Excluded
	}
	// The version serves only to tell a speaker that its own view is out of date.
	// Leaving it out elsewhere keeps kubelets' status updates from being changes.
	if plain.Conditions != 0 || n.Name == o.node {
		plain.Version = versionNumber(n.ResourceVersion)
	}
	return plain
}

// versionNumber returns zero for a resource version that is no number.
func versionNumber(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}

// in reports whether the Services, endpoints and Nodes of the last update all belong to one history of etcd.
func (c *cluster) in(history context.Context) bool {
	return c.services.History() == history && c.slices.History() == history && c.nodes.History() == history
}

func (c *cluster) node(name string) *node { return c.nodes.Get(kube.Key{Name: name}) }

func (c *cluster) serviceKeys() iter.Seq[kube.Key] {
	return func(yield func(kube.Key) bool) {
		for key := range c.services.All() {
			if !yield(key) {
				return
			}
		}
	}
}

// update takes in what the watchers have seen. It calls leases once all is up to date but the Services' addresses.
func (c *cluster) update(leases func(update) grants) update {
	u := update{nodes: c.nodes.Changes(), services: map[kube.Key]bool{}}
	for _, change := range c.slices.Changes() {
		for _, key := range c.endpoints.Replace(change.Old, change.New) {
			if c.services.Get(key) != nil {
				u.services[key] = true
			}
		}
	}
	leasesChanged := false
	for _, change := range c.services.Changes() {
		u.services[change.Key] = true
		leasesChanged = leasesChanged || !reflect.DeepEqual(cmp.Or(change.Old, &announced{}).leased, cmp.Or(change.New, &announced{}).leased)
		if change.Old == nil {
			u.newServices++
		}
	}
	if edits := c.source.Update(); edits.Edited || edits.Stored || leasesChanged || !c.resolved {
		var inUse []netip.Addr
		leased := map[netip.Addr]string{}
		c.lessees = map[string]bool{}
		for s := range c.services.Values() {
			if inUse = append(inUse, s.addrs...); s.leased != nil {
				leased[s.leased.Addr], c.lessees[s.leased.Lease] = s.leased.Pool, true
			}
		}
		u.before, c.model, c.resolved = c.model, c.source.Resolve(inUse, leased), true
		// A permission for egress changes which endpoints an address is announced for.
		for key, s := range c.services.All() {
			if !slices.Equal(s.egress.Permitted(u.before, s.addrs), s.egress.Permitted(c.model, s.addrs)) {
				u.services[key] = true
			}
		}
	}
	if c.countNodeAddrs(u.nodes) {
		for key, s := range c.services.All() {
			if len(s.foreign) > 0 {
				u.services[key] = true
			}
		}
	}
	if granted := leases(u); !maps.EqualFunc(granted, c.granted, slices.Equal) {
		c.granted = granted
		for key, s := range c.services.All() {
			if s.leased != nil && !slices.Equal(c.sharing.Addresses(key), c.addressesOf(s)) {
				u.services[key] = true
			}
		}
	}
	for key := range u.services {
		old, addrs := c.sharing.Addresses(key), c.addressesOf(c.services.Get(key))
		if !slices.Equal(old, addrs) {
			u.vacated = append(u.vacated, old...)
			c.sharing.Set(key, addrs)
		}
	}
	return u
}

// countNodeAddrs reports whether the addresses of the Nodes have changed.
func (c *cluster) countNodeAddrs(changes []kube.Change[node]) (changed bool) {
	for _, change := range changes {
		old, current := cmp.Or(change.Old, &node{}).Addresses, cmp.Or(change.New, &node{}).Addresses
		for _, addr := range old {
			c.nodeAddrs[addr]--
			if c.nodeAddrs[addr] == 0 {
				delete(c.nodeAddrs, addr)
			}
		}
		for _, addr := range current {
			c.nodeAddrs[addr]++
		}
		changed = changed || !slices.Equal(old, current)
	}
	return changed
}

// addressesOf leaves out a Node's address that another load balancer has put
// into the status, as k3s does: announcing it would cut that node off. It also leaves
// out an address whose lease is lost, since the server may give that to another host.
func (c *cluster) addressesOf(s *announced) []netip.Addr {
	if s == nil {
		return nil
	}
	barred := func(addr netip.Addr) bool {
		return c.nodeAddrs[addr] > 0 && slices.Contains(s.foreign, addr) || c.leaseLost(s, addr)
	}
	if !slices.ContainsFunc(s.addrs, barred) {
		return s.addrs
	}
	return slices.DeleteFunc(slices.Clone(s.addrs), barred)
}

// leaseLost reports whether a Service's address is known to be leased no more.
func (c *cluster) leaseLost(s *announced, addr netip.Addr) bool {
	if s.leased == nil || s.leased.Addr != addr {
		return false
	}
	usable, known := c.granted[s.leased.Lease]
	return known && !slices.Contains(usable, addr)
}

// service returns a Service as package eligibility sees it.
func (c *cluster) service(key kube.Key) eligibility.Service {
	s, addrs := c.services.Get(key), c.sharing.Addresses(key)
	return eligibility.Service{
		Name: key, Labels: s.labels, Addresses: addrs, Local: s.local, Unsteered: s.unsteered,
		Endpoints: c.endpoints.Attracting(key, s.egress.Permitted(c.model, addrs)),
	}
}

// servedPorts returns those of an address's Services that have a serving endpoint.
func (c *cluster) servedPorts(addr netip.Addr) (ports []steering.Port) {
	for _, key := range c.sharing.Services(addr) {
		if c.endpoints.Of(key)[iprange.FamilyOf(addr)].Any() {
			for _, port := range c.services.Get(key).ports {
				ports = append(ports, port.Port)
			}
		}
	}
	return ports
}
