package routes

import (
	"net/netip"
	"time"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

// Offer is one address of a Service under one advertisement.
type Offer struct {
	Addr netip.Addr
	Via  *config.BGPAdvertisement
	// Only, if set, names the one peer that the offer is for.
	Only string
	Rank Rank
	// Pods counts the Service's ready Pods on the node. It is 0 if the route has no weight.
	Pods int

	// drainingSince is when the route was first sent as Draining.
	drainingSince time.Time
}

// Rank is how much a node wants a route's traffic. Lower is more.
type Rank uint8

// The ranks.
const (
	Normal Rank = iota
	// Backup makes routers prefer any other node's route.
	Backup
	// Draining is Backup with the graceful-shutdown community (RFC 8326).
	Draining
	// replaced says that the router has the route from a better node.
	replaced
)

// Prefix returns the route that stands for the address.
func (o Offer) Prefix() netip.Prefix {
	return netip.PrefixFrom(o.Addr, o.Via.AggregationLength[iprange.FamilyOf(o.Addr)]).Masked()
}

// Reaches reports whether the route is meant for a peer.
func (o Offer) Reaches(p *config.Peer) bool {
	return p.Carries(iprange.FamilyOf(o.Addr)) && (o.Only == "" || o.Only == p.Name) && o.Via.AllowsPeer(p.Name)
}

// Weigh gives an offer of a Local Service the node's ready Pods, by iprange.Family. A node with only
// terminating Pods counts as having one, because routers ignore all weights if one path has none.
// An aggregate has no weight, since it stands for other Services too.
func (o *Offer) Weigh(pods [2]int) {
	if o.Prefix().IsSingleIP() {
		o.Pods = max(pods[iprange.FamilyOf(o.Addr)], 1)
	}
}
