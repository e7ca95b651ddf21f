package snapshot

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"berthlb.io/berth/internal/bgp/routes"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

// SteeredRoute is what the BGPPolicies do to one route in one session.
type SteeredRoute struct {
	Prefix netip.Prefix `json:"prefix"`
	// Policies names those that select the route, sorted.
	Policies []string `json:"policies"`
	Attributes
	// Weight is set with WeightByPods. It is the ready Pods of all Services on the address.
	Weight int `json:"weight,omitempty"`
	// Unweighted says why the route has no weight, although a policy asks for one.
	Unweighted string `json:"unweighted,omitempty"`
}

// SessionPolicy is what one BGPPolicy does in one session.
type SessionPolicy struct {
	Name string `json:"name"`
	// Advertisements is absent if the policy applies to all.
	Advertisements []string `json:"bgpAdvertisements,omitempty"`
	Attributes
}

// Steerer tells what the BGPPolicies do under one Decision, until that advances.
type Steerer struct {
	decision       *Decision
	nodes          map[string]labels.Set
	peers          map[string]*config.Peer
	advertisements []*config.BGPAdvertisement
	holders        map[netip.Addr][]service.Key
	endpoints      inventory.Endpoints
}

// Steerer returns the Decision's Steerer. It serves any number of addresses and sessions.
func (d *Decision) Steerer() *Steerer {
	s := &Steerer{decision: d, nodes: map[string]labels.Set{}, peers: map[string]*config.Peer{}, holders: map[netip.Addr][]service.Key{}}
	for _, n := range d.Nodes {
		s.nodes[n.Name] = n.Labels
	}
	for _, p := range d.Model.Peers {
		s.peers[p.Name] = p
	}
	seen := map[*config.BGPAdvertisement]bool{}
	for _, pool := range d.Model.Pools {
		for _, adv := range pool.BGP {
			if !seen[adv] {
				seen[adv], s.advertisements = true, append(s.advertisements, adv)
			}
		}
	}
	for key := range d.Cluster.Services {
		if outcome := d.Allocator.Outcome(key); outcome != nil {
			for _, addr := range outcome.Addrs {
				s.holders[addr] = append(s.holders[addr], key)
			}
		}
	}
	for _, slice := range d.Cluster.Slices {
		s.endpoints.Replace(nil, slice)
	}
	return s
}

// Policies returns those that apply to a node's session with a peer, by name.
func (s *Steerer) Policies(session routes.Session) (policies []SessionPolicy) {
	peer, node := s.peers[session.Peer], s.nodes[session.Node]
	if peer == nil {
		return nil
	}
	for _, p := range s.decision.Model.BGPPolicies {
		if slices.ContainsFunc(s.advertisements, func(adv *config.BGPAdvertisement) bool {
			return p.Selects(adv, peer, node) && adv.Nodes.Allows(node) && adv.AllowsPeer(peer.Name)
		}) {
			policies = append(policies, SessionPolicy{p.Name, p.Advertisements, attributesOf(p.Towards(peer))})
		}
	}
	return policies
}

// draft is a route while the Services that share its address are gathered.
type draft struct {
	steering config.Steering
	policies []string
	pods     int
	spread   bool // some Service's traffic policy is not Local
}

// Routes returns the routes for an address in each session that should carry it, the narrowest first.
// It includes those that no policy selects.
func (s *Steerer) Routes(addr netip.Addr) map[routes.Session][]SteeredRoute {
	drafts := map[routes.Session]map[netip.Prefix]*draft{}
	for _, key := range s.holders[addr] {
		for _, standing := range s.decision.Routes(key, addr) {
			for _, peer := range standing.Peers {
				session := routes.Session{Node: standing.Node, Peer: peer}
				if drafts[session] == nil {
					drafts[session] = map[netip.Prefix]*draft{}
				}
				s.add(drafts[session], key, addr, session)
			}
		}
	}
	all := make(map[routes.Session][]SteeredRoute, len(drafts))
	for session, byPrefix := range drafts {
		for prefix, d := range byPrefix {
			all[session] = append(all[session], d.route(prefix))
		}
		slices.SortFunc(all[session], func(a, b SteeredRoute) int { return b.Prefix.Bits() - a.Prefix.Bits() })
	}
	return all
}

// add adds one Service's part to the routes of a session.
func (s *Steerer) add(drafts map[netip.Prefix]*draft, key service.Key, addr netip.Addr, session routes.Session) {
	model, svc := s.decision.Model, s.decision.Tracker.Service(key)
	peer, node := s.peers[session.Peer], s.nodes[session.Node]
	var counted []netip.Prefix
	for _, adv := range model.Announcing(addr).BGP {
		offer := routes.Offer{Addr: addr, Via: adv}
		if !adv.Services.Allows(svc.Labels) || !adv.Nodes.Allows(node) || !offer.Reaches(peer) {
			continue
		}
		prefix := offer.Prefix()
		if drafts[prefix] == nil {
			drafts[prefix] = &draft{}
		}
		d := drafts[prefix]
		d.steering, d.spread = d.steering.Merge(model.Steering(adv, peer, node)), d.spread || !svc.Local
		for _, p := range model.BGPPolicies {
			if p.Selects(adv, peer, node) {
				d.policies = append(d.policies, p.Name)
			}
		}
		if !slices.Contains(counted, prefix) {
			counted = append(counted, prefix)
			offer.Weigh(s.endpoints.ReadyPods(key, session.Node))
			d.pods += offer.Pods
		}
	}
}

func (d *draft) route(prefix netip.Prefix) SteeredRoute {
	slices.Sort(d.policies)
	r := SteeredRoute{Prefix: prefix, Policies: slices.Compact(d.policies), Attributes: attributesOf(d.steering)}
	switch {
	case !r.WeightByPods:
	case d.pods == 0:
		r.WeightByPods, r.Unweighted = false, "the route is an aggregate"
	case d.spread:
		r.WeightByPods, r.Unweighted = false, "externalTrafficPolicy is not Local"
	default:
		r.Weight = d.pods
	}
	return r
}
