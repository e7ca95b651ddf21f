package speaker

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/dataplane"
	"berthlb.io/berth/internal/dataplane/gateway"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/layer2/failover"
	"berthlb.io/berth/internal/layer2/failover/protocol"
)

// gatewayTick is a little shorter than the data plane's own, so that each of those turns is one of these.
const gatewayTick = 900 * time.Millisecond

// hosting tells the data plane which addresses to answer for, and which gateways their packets leave through.
type hosting struct {
	shared
	layer2   *layer2Component
	plane    *dataplane.Plane
	gateways *gateway.Set

	// model and report are what wants was worked out from.
	model  *config.Model
	report *failover.Report
	wants  []gateway.Want
	// heard is set when a gateway has news. Otherwise the gateways are next synced at syncAt.
	heard  atomic.Bool
	syncAt time.Time
	// moved has the addresses that the node has taken or released since takeMoved.
	moved []netip.Addr
}

func newHosting(s shared, l2 *layer2Component, plane *dataplane.Plane) *hosting {
	h := &hosting{shared: s, layer2: l2, plane: plane}
	h.gateways = gateway.NewSet(s.options.routingFor(s.LBClass), func() {
		h.heard.Store(true)
		s.wake.Raise()
	})
	l2.moved = func(addr netip.Addr) {
		h.moved = append(h.moved, addr)
		s.wake.Raise()
	}
	return h
}

func (h *hosting) takeMoved() (moved []netip.Addr) {
	moved, h.moved = h.moved, nil
	return moved
}

// update follows the node's links and the pools' gateways. It reports whether every address must be set again.
func (h *hosting) update(u update, report *failover.Report, now time.Time) (changed bool) {
	if report != h.report || len(u.nodes) > 0 {
		h.setNode(report)
	}
	if report != h.report || h.cluster.model != h.model {
		changed = h.report == nil || !slices.EqualFunc(report.Links, h.report.Links, func(a, b protocol.Link) bool { return a.ID == b.ID && slices.Equal(a.Prefixes, b.Prefixes) })
		if changed || h.cluster.model != h.model {
			h.plane.Host.SetPooled(pooled(h.cluster.model, report.Links))
		}
		h.model, h.report, h.syncAt = h.cluster.model, report, now
		h.wants = h.wantedGateways()
	}
	if h.heard.Swap(false) || !now.Before(h.syncAt) {
		h.syncAt = now.Add(gatewayTick)
		changed = h.gateways.Sync(h.wants, now) || changed
		h.plane.Host.SetPaths(h.gateways.Paths())
		h.plane.Host.SetStrictLinks(h.gateways.StrictLinks())
	}
	return changed
}

// setNode puts the links' addresses first, since the Node's may be those of a NAT in front of it.
func (h *hosting) setNode(report *failover.Report) {
	var links []steering.LinkIndex
	var own []netip.Addr
	subnets := map[netip.Prefix]steering.LinkIndex{}
	for _, l := range report.Links {
		links, own = append(links, steering.LinkIndex(l.ID)), append(own, l.Addresses...)
		for _, p := range l.Prefixes {
			subnets[p.Masked()] = steering.LinkIndex(l.ID)
		}
	}
	if n := h.cluster.node(h.options.node); n != nil {
		own = append(own, n.Addresses...)
	}
	h.plane.Host.SetNode(links, own)
	h.plane.Host.SetSubnets(subnets)
}

// pooled returns the ranges of all pools, since any may be advertised next. A lease or a new prefix may lie anywhere on the node's subnets.
func pooled(model *config.Model, links []protocol.Link) (prefixes []netip.Prefix) {
	fromNetwork := false
	for _, pool := range model.Announcers {
		fromNetwork = fromNetwork || pool.FromNetwork()
		for _, r := range pool.Ranges {
			prefixes = append(prefixes, r.Prefixes()...)
		}
	}
	if fromNetwork {
		for _, l := range links {
			prefixes = append(prefixes, l.Prefixes...)
		}
	}
	return prefixes
}

func (h *hosting) wantedGateways() (wants []gateway.Want) {
	for _, pool := range h.model.Announcers {
		for _, g := range pool.Gateways {
			if !g.Addr.IsValid() || len(pool.L2)+len(pool.BGP) == 0 {
				continue
			}
			indexes, certain := host.GatewayLinks(pool, g.Addr, h.report.Node.Links)
			want := gateway.Want{Gateway: g, Ref: pool.Ref, Certain: certain}
			for _, i := range indexes {
				want.Links = append(want.Links, gateway.Link{Link: h.report.Links[i], Segment: h.report.Node.Links[i].Segment})
			}
			wants = append(wants, want)
		}
	}
	return wants
}

// pathOf takes an address that a pool announces.
func (h *hosting) pathOf(addr netip.Addr) host.Path {
	return h.gateways.PathOf(h.cluster.model.Announcing(addr).Ref, iprange.FamilyOf(addr))
}

// set leaves alone an address that no advertisement covers, and one that a node has as its own.
func (h *hosting) set(addr netip.Addr, weigher *steering.Weigher) {
	var advertised, announced bool
	for _, key := range h.cluster.sharing.Services(addr) {
		if s := h.cluster.service(key); weigher.Advertises(s, addr) {
			advertised, announced = true, announced || s.Endpoints[iprange.FamilyOf(addr)].Any()
		}
	}
	var a *host.Address
	if advertised && h.cluster.nodeAddrs[addr] == 0 {
		a = &host.Address{Announced: announced, Held: h.holds(addr), Open: h.cluster.servedPorts(addr), Path: h.pathOf(addr)}
	}
	h.plane.Host.SetAddress(addr, a)
}

// holds reports whether an address is certainly no other host's. Layer 2 has asked for one that it holds. One that is routed has no other host, unless it lies on a link.
func (h *hosting) holds(addr netip.Addr) bool {
	_, held := h.layer2.held[addr]
	onLink := slices.ContainsFunc(h.report.Node.Links, func(l eligibility.Link) bool { return l.OnSubnet(addr) })
	return held || len(h.cluster.model.Announcing(addr).BGP) > 0 && !onLink
}
