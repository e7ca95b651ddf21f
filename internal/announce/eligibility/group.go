package eligibility

import (
	"cmp"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

// Service is what announcing needs to know of a Service.
type Service struct {
	Name   types.NamespacedName
	Labels labels.Set
	// Addresses is in the order of its status.
	Addresses []netip.Addr
	// Local is true under externalTrafficPolicy Local.
	Local bool
	// Unsteered is true if its connections stay on the node where they come in.
	Unsteered bool
	Endpoints Endpoints
}

// Endpoints says where a Service's serving endpoints are, indexed by iprange.Family.
type Endpoints [2]Hosts

// Hosts holds sorted node names. An endpoint outside the cluster is on node "".
type Hosts struct{ Ready, Terminating []string }

// Any reports whether there is a serving endpoint.
func (h Hosts) Any() bool { return len(h.Ready)+len(h.Terminating) > 0 }

// On reports which kinds of endpoint a node has.
func (h Hosts) On(node string) (ready, terminating bool) {
	_, ready = slices.BinarySearch(h.Ready, node)
	_, terminating = slices.BinarySearch(h.Terminating, node)
	return ready, terminating
}

// Union returns the nodes of both, and changes neither.
func (h Hosts) Union(other Hosts) Hosts {
	union := func(a, b []string) []string {
		if len(a) == 0 {
			return b
		}
		return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
	}
	return Hosts{union(h.Ready, other.Ready), union(h.Terminating, other.Terminating)}
}

// Union returns the endpoints of both, and changes neither.
func (e Endpoints) Union(other Endpoints) Endpoints {
	for f := range e {
		e[f] = e[f].Union(other[f])
	}
	return e
}

// Advertisements returns the L2Advertisements of the pool that announces an address.
type Advertisements func(netip.Addr) []*config.L2Advertisement

// AdvertisementsOf returns the Advertisements of a configuration.
func AdvertisementsOf(model *config.Model) Advertisements {
	return func(addr netip.Addr) []*config.L2Advertisement {
		if pool := model.Announcing(addr); pool != nil {
			return pool.L2
		}
		return nil
	}
}

// AddressGroup is the addresses that one node must announce together on layer 2, with their
// requirements. These are a Service's addresses, and those of all that share with it. It is immutable.
type AddressGroup struct {
	// Addresses lists the addresses to announce, which may be none. The first
	// one is the key of the election.
	Addresses []netip.Addr

	uses    []use // in force
	skipped []use // with no advertisement or no endpoints
}

// use is one Service's use of one address.
type use struct {
	service        types.NamespacedName
	addr           netip.Addr
	advertisements []*config.L2Advertisement
	local          bool
	unsteered      bool
	hosts          Hosts
	// unowned is true if it makes no difference that a node has the address itself.
	unowned bool
}

// NewAddressGroup returns the group of a Service and all its sharers; see Sharing. A
// Service with no advertisement or no endpoints for an address does not block the others.
func NewAddressGroup(services []Service, advertisements Advertisements) *AddressGroup {
	services = slices.SortedFunc(slices.Values(services), func(a, b Service) int { return compareNames(a.Name, b.Name) })
	g := &AddressGroup{}
	for _, s := range services {
		for _, addr := range s.Addresses {
			u := use{service: s.Name, addr: addr, local: s.Local, unsteered: s.Unsteered, hosts: s.Endpoints[iprange.FamilyOf(addr)]}
			for _, adv := range advertisements(addr) {
				if adv.Services.Allows(s.Labels) {
					u.advertisements = append(u.advertisements, adv)
				}
			}
			if len(u.advertisements) == 0 || !u.hosts.Any() {
				g.skipped = append(g.skipped, u)
				continue
			}
			if !u.local {
				u.hosts = Hosts{} // so that Pods can move without changing the group
			}
			g.uses = append(g.uses, u)
			if !slices.Contains(g.Addresses, addr) {
				g.Addresses = append(g.Addresses, addr)
			}
		}
	}
	return g
}

// IgnoringOwners returns a copy that is not tied to a node which has one of its addresses.
func (g *AddressGroup) IgnoringOwners() *AddressGroup {
	c := *g
	c.uses = slices.Clone(g.uses)
	for i := range c.uses {
		c.uses[i].unowned = true
	}
	return &c
}

// Equal reports whether two groups have the same Services and the same requirements.
func (g *AddressGroup) Equal(other *AddressGroup) bool {
	return slices.EqualFunc(g.uses, other.uses, func(a, b use) bool {
		return a.service == b.service && a.addr == b.addr && a.local == b.local && a.unsteered == b.unsteered &&
			slices.Equal(a.advertisements, b.advertisements) &&
			slices.Equal(a.hosts.Ready, b.hosts.Ready) && slices.Equal(a.hosts.Terminating, b.hosts.Terminating)
	})
}

// Serves reports whether addr is announced for the sake of this Service.
func (g *AddressGroup) Serves(service types.NamespacedName, addr netip.Addr) bool {
	return find(g.uses, service, addr) != nil
}

// find returns one of uses, which are sorted by Service, or nil.
func find(uses []use, service types.NamespacedName, addr netip.Addr) *use {
	i, _ := slices.BinarySearchFunc(uses, service, func(u use, name types.NamespacedName) int { return compareNames(u.service, name) })
	for ; i < len(uses) && uses[i].service == service; i++ {
		if uses[i].addr == addr {
			return &uses[i]
		}
	}
	return nil
}

func compareNames(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Interfaces returns the link names that are configured for a Service on a
// node, sorted, or nil if any link may be used.
func (g *AddressGroup) Interfaces(service types.NamespacedName, n *Node) []string {
	var names []string
	for _, u := range g.uses {
		for _, adv := range u.advertisements {
			if u.service != service || !adv.Nodes.Allows(n.Labels) {
				continue
			}
			if len(adv.Interfaces) == 0 {
				return nil
			}
			names = append(names, adv.Interfaces...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Sharing tracks which Services have which addresses. The zero value is empty.
type Sharing struct {
	addresses map[types.NamespacedName][]netip.Addr
	services  map[netip.Addr][]types.NamespacedName
}

// Set records a Service's addresses; none forgets it.
func (s *Sharing) Set(service types.NamespacedName, addrs []netip.Addr) {
	if s.addresses == nil {
		s.addresses = map[types.NamespacedName][]netip.Addr{}
		s.services = map[netip.Addr][]types.NamespacedName{}
	}
	for _, addr := range s.addresses[service] {
		s.services[addr] = slices.DeleteFunc(s.services[addr], func(n types.NamespacedName) bool { return n == service })
		if len(s.services[addr]) == 0 {
			delete(s.services, addr)
		}
	}
	delete(s.addresses, service)
	for _, addr := range addrs {
		s.addresses[service] = addrs
		s.services[addr] = append(s.services[addr], service)
	}
}

// Addresses returns what Set recorded.
func (s *Sharing) Addresses(service types.NamespacedName) []netip.Addr { return s.addresses[service] }

// Services returns the Services that have an address. The result must not be changed.
func (s *Sharing) Services(addr netip.Addr) []types.NamespacedName { return s.services[addr] }

// Group returns a Service and all that share an address with it, directly or
// through one another.
func (s *Sharing) Group(service types.NamespacedName) []types.NamespacedName {
	group := []types.NamespacedName{service}
	if !slices.ContainsFunc(s.addresses[service], func(addr netip.Addr) bool { return len(s.services[addr]) > 1 }) {
		return group
	}
	inGroup, visited := map[types.NamespacedName]bool{service: true}, map[netip.Addr]bool{}
	for i := 0; i < len(group); i++ {
		for _, addr := range s.addresses[group[i]] {
			if visited[addr] {
				continue
			}
			visited[addr] = true
			for _, sharer := range s.services[addr] {
				if !inGroup[sharer] {
					inGroup[sharer] = true
					group = append(group, sharer)
				}
			}
		}
	}
	return group
}
