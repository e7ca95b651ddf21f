// Package host decides what makes an address behave like a host: it answers ping and refuses closed
// ports, its packets leave through its own gateway, and Pods can send from it. The results are
// entries for the kernel's maps. It works on plain values and does no I/O.
package host

import (
	"maps"
	"net/netip"
	"slices"

	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// Path is the way to a gateway. The zero Path is the node's own routes.
type Path struct {
	// Number picks its mark and its routing table. Each family counts from 1.
	Number steering.ID
	Link   steering.LinkIndex
}

// Address is how the node treats packets for one address that kube-proxy leaves alone.
type Address struct {
	// Announced addresses answer ping.
	Announced bool
	// Held says that no other host has the address. The node then also answers its own Pods.
	Held bool
	// Open lists the ports that kube-proxy should serve. All others are refused.
	Open []steering.Port
	Path Path
}

// Program is the entries that one node's kernel should have, and what has changed in them. The zero value is empty.
type Program struct {
	steering.Ledger[owner]
	links []steering.LinkIndex
}

// owner is a group of entries, which has one method of Program.
type owner struct {
	// of is the first Map of the group.
	of   steering.Map
	addr netip.Addr
}

func keyOf(m steering.Map, addr netip.Addr) steering.Key {
	return steering.Key{Map: m, Family: iprange.FamilyOf(addr), Addr: addr}
}

// SetNode replaces the node's links to the network, and its own addresses. The first of each family takes the pings.
func (p *Program) SetNode(links []steering.LinkIndex, own []netip.Addr) {
	p.links = links
	var entries []steering.Entry
	for _, f := range []iprange.Family{iprange.IPv4, iprange.IPv6} {
		for _, link := range links {
			entries = append(entries, steering.Entry{Key: steering.Key{Map: steering.Links, Family: f, Link: link}})
		}
		if i := slices.IndexFunc(own, func(a netip.Addr) bool { return iprange.FamilyOf(a) == f }); i >= 0 {
			key := steering.Key{Map: steering.PingTarget, Family: f, Port: steering.Port{Protocol: steering.ICMP[f]}}
			entries = append(entries, steering.Entry{Key: key, ToAddr: own[i]})
		}
	}
	for _, addr := range slices.Compact(slices.SortedFunc(slices.Values(own), netip.Addr.Compare)) {
		entries = append(entries, steering.Entry{Key: keyOf(steering.Own, addr)})
	}
	p.Set(owner{of: steering.Links}, entries)
}

// SetPooled replaces the ranges in which Services may get addresses.
func (p *Program) SetPooled(ranges []netip.Prefix) {
	p.Set(owner{of: steering.Pooled}, rangeEntries(steering.Pooled, ranges))
}

// SetPaths replaces the paths, which are given by iprange.Family.
func (p *Program) SetPaths(paths [2][]Path) {
	var entries []steering.Entry
	for f, ofFamily := range paths {
		for _, path := range ofFamily {
			entries = append(entries,
				steering.Entry{Key: steering.Key{Map: steering.Paths, Family: iprange.Family(f), ID: path.Number}, To: path.Number},
				steering.Entry{Key: steering.Key{Map: steering.PathLinks, Family: iprange.Family(f), Link: path.Link, ID: path.Number}})
		}
	}
	p.Set(owner{of: steering.Paths}, entries)
}

// SetStrictLinks replaces the links of IPv4 paths that have strict rp_filter.
func (p *Program) SetStrictLinks(links []steering.LinkIndex) {
	var entries []steering.Entry
	for _, link := range links {
		entries = append(entries, steering.Entry{Key: steering.Key{Map: steering.StrictLinks, Family: iprange.IPv4, Link: link}})
	}
	p.Set(owner{of: steering.StrictLinks}, entries)
}

// SetAddress replaces an Address. With nil, the node leaves the address alone.
func (p *Program) SetAddress(addr netip.Addr, a *Address) {
	var entries []steering.Entry
	if a != nil {
		entries = a.entries(addr)
	}
	p.Set(owner{steering.Hosted, addr}, entries)
}

func (a *Address) entries(addr netip.Addr) []steering.Entry {
	entries := []steering.Entry{{Key: keyOf(steering.Hosted, addr)}}
	if a.Announced {
		entries = append(entries, steering.Entry{Key: keyOf(steering.Announced, addr)})
	}
	if a.Held {
		entries = append(entries, steering.Entry{Key: keyOf(steering.Held, addr)})
	}
	if a.Path.Number != 0 {
		arrival := keyOf(steering.Arrivals, addr)
		arrival.Link = a.Path.Link
		entries = append(entries, steering.Entry{Key: arrival, To: a.Path.Number}, steering.Entry{Key: keyOf(steering.Sources, addr), To: a.Path.Number})
	}
	// Two sharers have a port in common for as long as their conflict lasts.
	seen := map[steering.Port]bool{}
	for _, port := range a.Open {
		if key := keyOf(steering.OpenPorts, addr); !seen[port] {
			key.Port, seen[port] = port, true
			entries = append(entries, steering.Entry{Key: key})
		}
	}
	return entries
}

// SetInside says whether an address is a Pod's or a node's. Connections to those keep their source.
func (p *Program) SetInside(addr netip.Addr, inside bool) {
	var entries []steering.Entry
	if inside {
		entries = append(entries, steering.Entry{Key: keyOf(steering.Inside, addr)})
	}
	p.Set(owner{steering.Inside, addr}, entries)
}

// SetPodRanges replaces the ranges that count as inside. They cover a new Pod before the API shows its address.
func (p *Program) SetPodRanges(ranges []netip.Prefix) {
	p.Set(owner{of: steering.InsideRanges}, rangeEntries(steering.InsideRanges, ranges))
}

// SetSubnets replaces the node's subnets, which are given with their links.
func (p *Program) SetSubnets(links map[netip.Prefix]steering.LinkIndex) {
	entries := rangeEntries(steering.Subnets, slices.Collect(maps.Keys(links)))
	for i, e := range entries {
		entries[i].To = steering.ID(links[netip.PrefixFrom(e.Addr, int(e.Bits))])
	}
	p.Set(owner{of: steering.Subnets}, entries)
}

// rangeEntries keeps the wider of two ranges that overlap, because the kernel refuses both.
func rangeEntries(m steering.Map, ranges []netip.Prefix) (entries []steering.Entry) {
	var last netip.Prefix
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b netip.Prefix) int { return a.Masked().Compare(b.Masked()) }) {
		if r = r.Masked(); r.Addr().IsGlobalUnicast() && r.Bits() >= minRangeBits && !r.Overlaps(steering.Nowhere[iprange.FamilyOf(r.Addr())]) && !last.Overlaps(r) {
			key := keyOf(m, r.Addr())
			key.Bits, last = uint8(r.Bits()), r
			entries = append(entries, steering.Entry{Key: key})
		}
	}
	return entries
}

// minRangeBits is the shortest prefix that is believed as a subnet, a pool's range or a node's range for Pods.
const minRangeBits = 8

// SetTranslations replaces those of the node's Pods, which are given by their addresses. Call it again when the links change.
func (p *Program) SetTranslations(translations map[netip.Addr]Translation) {
	var entries []steering.Entry
	for pod, t := range translations {
		entries = append(entries,
			steering.Entry{Key: keyOf(steering.PodSource, pod), ToAddr: t.Source},
			steering.Entry{Key: keyOf(steering.PodFirstPort, pod), ToPort: t.Ports.First},
			steering.Entry{Key: keyOf(steering.PodLastPort, pod), ToPort: t.Ports.Last})
		if t.Path.Number != 0 {
			entries = append(entries, steering.Entry{Key: keyOf(steering.PodPath, pod), To: t.Path.Number})
		}
		for _, link := range p.links {
			if key := keyOf(steering.PodBypass, pod); t.Path.Number != 0 && link != t.Path.Link {
				key.ID = steering.ID(link)
				entries = append(entries, steering.Entry{Key: key})
			}
		}
	}
	p.Set(owner{of: steering.PodSource}, entries)
}
