package allocator_test

import (
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

// naive is the rules of allocation with no index and no memory. It reads the
// specs in force, and takes only the pools' ranges from the Model.
type naive struct {
	*world
	held map[service.Key][]netip.Addr
}

func (n naive) spec(p *config.Pool) *config.PoolSpec {
	if v := n.model.InForce(p.Ref); v != nil {
		return v.Pool
	}
	return n.documents[p.Ref].Versions[0].Pool
}

// policies returns those that cover a pool, and whether one was never valid.
func (n naive) policies(p *config.Pool) (specs []*v1alpha1.PoolPolicySpec, closed bool) {
	if p.Parent != nil {
		p = p.Parent
	}
	for r, doc := range n.documents {
		v := n.model.InForce(r)
		if r.Kind != config.KindPolicy {
			continue
		}
		if v != nil && slices.Contains(v.Policy.IPAddressPools, p.Name) {
			specs = append(specs, v.Policy)
		} else if broken := doc.Versions[0].Policy; v == nil && slices.Contains(broken.IPAddressPools, p.Name) {
			specs = append(specs, &v1alpha1.PoolPolicySpec{Dedicated: broken.Dedicated, Delegate: broken.Delegate})
			closed = true
		}
	}
	return specs, closed
}

func (n naive) anyPolicy(p *config.Pool, test func(*v1alpha1.PoolPolicySpec) bool) bool {
	specs, _ := n.policies(p)
	return slices.ContainsFunc(specs, test)
}

func (n naive) delegated(p *config.Pool) bool {
	return p.Parent == nil && n.anyPolicy(p, func(s *v1alpha1.PoolPolicySpec) bool { return s.Delegate })
}

func (n naive) dedicatedTo(p *config.Pool, ns string) bool {
	named, _ := n.namespaceTest(p, ns)
	return named && (p.Parent != nil || n.anyPolicy(p, func(s *v1alpha1.PoolPolicySpec) bool { return s.Dedicated }))
}

func matches(selectors []metav1.LabelSelector, set labels.Set) bool {
	return slices.ContainsFunc(selectors, func(s metav1.LabelSelector) bool { return labels.SelectorFromSet(s.MatchLabels).Matches(set) })
}

func (n naive) namespaceTest(p *config.Pool, ns string) (named, passes bool) {
	sa := n.spec(p).ServiceAllocation
	switch {
	case p.Parent != nil:
		named = p.Ref.Tenant == ns
	case sa == nil || len(sa.Namespaces)+len(sa.NamespaceSelectors) == 0:
		return false, true
	default:
		named = slices.Contains(sa.Namespaces, ns) || matches(sa.NamespaceSelectors, n.namespaces[ns])
	}
	return named, named
}

func (n naive) admits(p *config.Pool, svc *service.Service) bool {
	_, passes := n.namespaceTest(p, svc.Key.Namespace)
	sa := n.spec(p).ServiceAllocation
	return passes && (sa == nil || len(sa.ServiceSelectors) == 0 || matches(sa.ServiceSelectors, svc.Labels)) && (p.Parent == nil || n.admits(p.Parent, svc))
}

func (n naive) poolOf(addr netip.Addr) (found *config.Pool) {
	for _, p := range n.model.Pools {
		buggy := addr.Is4() && addr.As4()[3] == 0 && (n.spec(p).AvoidBuggyIPs || p.Parent != nil && n.spec(p.Parent).AvoidBuggyIPs)
		if !buggy && slices.ContainsFunc(p.Ranges, func(r iprange.Range) bool { return r.Contains(addr) }) && (found == nil || p.Parent != nil) {
			found = p
		}
	}
	return found
}

// reserved returns the Service that an address is kept for.
func (n naive) reserved(addr netip.Addr) (owner service.Key, ok bool) {
	if p := n.poolOf(addr); p != nil {
		specs, _ := n.policies(p)
		for _, s := range specs {
			for _, r := range s.Reservations {
				if r.Address == addr.String() {
					return service.Key{Namespace: r.Namespace, Name: r.Name}, true
				}
			}
		}
	}
	return owner, false
}

// reservation returns what is reserved for a Service in one family, if anything.
func (n naive) reservation(svc *service.Service, f iprange.Family) netip.Addr {
	for r := range n.documents {
		if v := n.model.InForce(r); v != nil && v.Policy != nil {
			for _, r := range v.Policy.Reservations {
				if addr := netip.MustParseAddr(r.Address); r.Namespace == svc.Key.Namespace && r.Name == svc.Key.Name && iprange.FamilyOf(addr) == f {
					return addr
				}
			}
		}
	}
	return netip.Addr{}
}

func (n naive) requested(svc *service.Service) *config.Pool {
	for _, name := range []string{svc.Key.Namespace + "/" + svc.Request.Pool, svc.Request.Pool} {
		if i := slices.IndexFunc(n.model.Pools, func(p *config.Pool) bool { return p.Name == name }); i >= 0 {
			return n.model.Pools[i]
		}
	}
	return nil
}

func canShare(a, b *service.Service) bool {
	localNeighbours := a.Sharing.Backend != "" && b.Sharing.Backend != "" && a.Key.Namespace == b.Key.Namespace
	return a.Sharing.Key != "" && a.Sharing.Key == b.Sharing.Key && (a.Sharing.Backend == b.Sharing.Backend || localNeighbours) &&
		!slices.ContainsFunc(a.Sharing.Ports, func(p service.Port) bool { return slices.Contains(b.Sharing.Ports, p) })
}

// mayJoin applies the rules for a Service under the policy Local that is new on an address.
func (n naive) mayJoin(svc *service.Service, addr netip.Addr) bool {
	alone, samePods := true, false
	for other, held := range n.held {
		if other != svc.Key && slices.Contains(held, addr) {
			alone = false
			samePods = samePods || n.services[other].Sharing.Backend == svc.Sharing.Backend
		}
	}
	return alone || svc.Sharing.Backend == "" || svc.Assigned(addr) ||
		samePods || n.names(svc, addr) || slices.Contains(svc.Remembered(), addr)
}

// mayHave applies every rule but the quota and mayJoin to a new address.
func (n naive) mayHave(svc *service.Service, addr netip.Addr) bool {
	p, ns := n.poolOf(addr), svc.Key.Namespace
	asked := slices.Contains(svc.Request.Addrs, addr)
	if p == nil || len(svc.Request.Addrs) > 0 && !asked || svc.Request.Pool != "" && n.requested(svc) != p {
		return false
	}
	if _, closed := n.policies(p); closed {
		return false
	}
	if (n.isWithheld(addr) || n.rests(addr)) && !n.names(svc, addr) && !recordedAsWorking(svc, addr) {
		return false
	}
	owner, reserved := n.reserved(addr)
	private := reserved || p.Parent != nil || n.anyPolicy(p, func(s *v1alpha1.PoolPolicySpec) bool {
		return s.Dedicated || s.Delegate || s.ShareAcrossNamespaces != nil && !*s.ShareAcrossNamespaces
	})
	for other, held := range n.held {
		if other != svc.Key && slices.Contains(held, addr) && (!canShare(svc, n.services[other]) || private && other.Namespace != ns) {
			return false
		}
	}
	for other, claimed := range n.externalIPs {
		own := slices.Contains(n.externalIPs[svc.Key], addr) || svc.Assigned(addr) || other.Namespace == ns && slices.Contains(svc.Hint.Addrs, addr)
		if slices.Contains(claimed, addr) && !own && !slices.Contains(n.held[other], addr) {
			return false
		}
	}
	if reserved {
		return owner == svc.Key
	}
	ofNode := slices.Contains(n.nodeAddrs, addr) || slices.Contains(n.linkAddrs, addr) && !svc.Assigned(addr)
	confined := slices.ContainsFunc(n.model.Pools, func(p *config.Pool) bool { return n.dedicatedTo(p, ns) })
	return n.admits(p, svc) && !n.delegated(p) && (!confined || n.dedicatedTo(p, ns)) &&
		(!ofNode || asked && p.Parent == nil)
}

func (n naive) isWithheld(addr netip.Addr) bool {
	return slices.ContainsFunc(n.withheld, func(o inventory.Occupant) bool { return o.Addr == addr })
}

// rests takes the times at which addresses were passed over from the allocator's stored list.
func (n naive) rests(addr netip.Addr) bool {
	return slices.ContainsFunc(n.alloc.Occupied(), func(o allocator.Occupied) bool {
		return o.Addr == addr && n.now.Sub(o.Seen) < 30*time.Second<<o.Retries
	})
}

// names reports whether a Service asks for this very address.
func (n naive) names(svc *service.Service, addr netip.Addr) bool {
	owner, _ := n.reserved(addr)
	return owner == svc.Key || slices.Contains(svc.Request.Addrs, addr) || slices.Contains(n.externalIPs[svc.Key], addr)
}

func recordedAsWorking(svc *service.Service, addr netip.Addr) bool {
	stored, ok := svc.Record.Of(addr)
	return ok && !stored.Tentative
}

// isOffered reports whether a Service that may have an address gets it unasked.
func (n naive) isOffered(svc *service.Service, addr netip.Addr) bool {
	p, ns := n.poolOf(addr), svc.Key.Namespace
	if len(svc.Request.Addrs) > 0 {
		return true
	}
	if r := n.reservation(svc, iprange.FamilyOf(addr)); r.IsValid() && (svc.Request.Pool == "" || n.poolOf(r) == p) {
		_, inForce := n.reserved(addr)
		return r == addr && inForce
	}
	awaits := slices.ContainsFunc(n.model.Pools, func(p *config.Pool) bool {
		_, passes := n.namespaceTest(p, ns)
		return passes && n.delegated(p)
	}) && !slices.ContainsFunc(n.model.Pools, func(p *config.Pool) bool { return p.Ref.Tenant == ns })
	awaits = awaits || len(n.held[svc.Key]) == 0 && n.missesPool(ns)
	auto := n.spec(p).AutoAssign
	return slices.Contains(svc.Remembered(), addr) || slices.Contains(n.externalIPs[svc.Key], addr) || svc.Request.Pool != "" || !awaits && (auto == nil || *auto)
}

// missesPool reports whether a namespace with no dedicated pool holds an orphan of a deleted one.
func (n naive) missesPool(ns string) bool {
	for k, held := range n.held {
		for _, addr := range held {
			p := n.model.Announcing(addr)
			if k.Namespace == ns && p != nil && n.model.InForce(p.Ref) == nil && (p.Dedicated && p.Names(ns, n.namespaces[ns]) || p.Delegated && p.AdmitsNamespace(ns, n.namespaces[ns])) {
				return !slices.ContainsFunc(n.model.Pools, func(p *config.Pool) bool { return n.dedicatedTo(p, ns) })
			}
		}
	}
	return false
}

// withinQuotas reports whether a Service may go from the addresses before to those after.
func (n naive) withinQuotas(svc *service.Service, before, after []netip.Addr) bool {
	for _, addr := range after {
		p := n.poolOf(addr)
		if _, reserved := n.reserved(addr); slices.Contains(before, addr) || reserved || p.Parent != nil || n.heldByNeighbour(svc, addr) {
			continue
		}
		specs, _ := n.policies(p)
		for _, s := range specs {
			if limit := s.MaxAddressesPerNamespace; limit != nil && n.used(svc, s, after) > max(*limit, n.used(svc, s, before)) {
				return false
			}
		}
	}
	return true
}

// heldByNeighbour reports whether another Service of the namespace has addr, so that sharing it adds nothing to a quota.
func (n naive) heldByNeighbour(svc *service.Service, addr netip.Addr) bool {
	for other, held := range n.held {
		if other != svc.Key && other.Namespace == svc.Key.Namespace && slices.Contains(held, addr) {
			return true
		}
	}
	return false
}

func (n naive) used(svc *service.Service, s *v1alpha1.PoolPolicySpec, own []netip.Addr) int64 {
	all := slices.Clone(own)
	for other, held := range n.held {
		if other != svc.Key && other.Namespace == svc.Key.Namespace {
			all = append(all, held...)
		}
	}
	slices.SortFunc(all, netip.Addr.Compare)
	var used int64
	for _, addr := range slices.Compact(all) {
		if p := n.poolOf(addr); p != nil && slices.Contains(s.IPAddressPools, p.Name) {
			used++
		}
	}
	for _, p := range n.model.Pools {
		if p.Ref.Tenant == svc.Key.Namespace && slices.Contains(s.IPAddressPools, p.Parent.Name) {
			used += p.Size()
		}
	}
	return used
}
