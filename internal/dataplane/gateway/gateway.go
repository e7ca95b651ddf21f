// Package gateway finds each pool's gateway on the node's links, and keeps a routing table that leads
// through it. Package rules marks the packets that use those tables. The node's own routes stay as they are.
package gateway

import (
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// Settings keeps Berth's policy routing apart from that of other programs.
type Settings struct {
	// Class is the installation's loadBalancerClass.
	Class string
	Marks host.Marks
	// FirstTable plus a path's number is its routing table.
	FirstTable uint32
}

// signature is the mark in the installation's last rule, which does nothing. A speaker finds the earlier FirstTable by it.
func (s Settings) signature() uint32 { return crc32.ChecksumIEEE([]byte("berth/" + s.Class)) }

// Link is one of the node's links.
type Link struct {
	protocol.Link
	// Segment has the subnets that only other nodes have on it.
	Segment []netip.Prefix
}

func (l Link) index() steering.LinkIndex { return steering.LinkIndex(l.ID) }

func (l Link) hasSubnetOf(addr netip.Addr) bool {
	return slices.ContainsFunc(l.Prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Want is the gateway of one pool.
type Want struct {
	config.Gateway
	Ref config.Ref
	// Links is those that it may be on, the likeliest first. Unless Certain, only its answer shows which.
	Links   []Link
	Certain bool
}

// path is a host.Path with all that the kernel needs for it.
type path struct {
	place
	number steering.ID
	via    Link
	onLink []netip.Prefix
	mac    neighbor.MAC
	strict bool
}

// resolvesItself reports whether the kernel's ARP requests would name an address of another subnet. Routers ignore those. A
// router that is the node's own evidently does not.
func (p *path) resolvesItself() bool {
	return p.addr.Is4() && !p.via.hasSubnetOf(p.addr) && !slices.Contains(p.via.Gateways, p.addr)
}

// Set is the gateways of all pools. One goroutine uses it.
type Set struct {
	kernel  *kernel
	changed func()
	probes  map[place]*probe
	// numbers has the paths that are in the kernel.
	numbers map[place]steering.ID
	// strict has the links of those that have the rules for strict rp_filter.
	strict []steering.LinkIndex
	// lastLinks has the link that each number has last been used for.
	lastLinks map[numbered]steering.LinkIndex
	// ofPool has each pool's paths, by iprange.Family.
	ofPool map[config.Ref][2]host.Path
	status []v1alpha1.GatewayStatus
}

// NewSet takes over the last speaker's paths, and changes nothing until Sync. Another goroutine calls changed when a gateway has news.
func NewSet(s Settings, changed func()) *Set {
	k := readKernel(s)
	return &Set{kernel: k, changed: changed, probes: map[place]*probe{}, numbers: k.paths(), lastLinks: map[numbered]steering.LinkIndex{}}
}

// Remove takes away the routes and rules that an earlier speaker has left.
func Remove(s Settings) { readKernel(s).sync(nil) }

// Sync asks the gateways, and brings the kernel in line with them. Call it every second. It reports whether any pool's path has changed.
func (s *Set) Sync(wants []Want, now time.Time) (changed bool) {
	errs := s.probe(wants, now)
	var paths []*path
	chosen := make([]*path, len(wants))
	for i, w := range wants {
		link, found := choose(w, func(l Link) (v1alpha1.GatewayState, bool) {
			at := place{w.Addr, l.index()}
			state, _ := s.stateAt(at)
			return state, s.numbers[at] != 0
		})
		if !found {
			continue
		}
		at := place{w.Addr, link.index()}
		known := slices.IndexFunc(paths, func(p *path) bool { return p.place == at })
		if known < 0 {
			known, paths = len(paths), append(paths, &path{place: at, number: s.numbers[at], via: link})
			_, paths[known].mac = s.stateAt(at)
		}
		if chosen[i] = paths[known]; w.OnLink.IsValid() {
			chosen[i].onLink = append(chosen[i].onLink, w.OnLink)
		}
	}
	s.numbers, s.strict = map[place]steering.ID{}, nil
	for _, p := range paths {
		if p.number == 0 {
			p.number, errs[p.place] = s.newNumber(p, paths)
		}
		if p.number != 0 {
			s.numbers[p.place], s.lastLinks[numbered{iprange.FamilyOf(p.addr), p.number}] = p.number, p.link
			if p.strict = s.kernel.strict(p); p.strict && !slices.Contains(s.strict, p.link) {
				s.strict = append(s.strict, p.link)
			}
			if probe := s.probes[p.place]; probe != nil && p.resolvesItself() {
				probe.askForClients(p.via)
			}
		}
	}
	maps.Copy(errs, s.kernel.sync(slices.DeleteFunc(paths, func(p *path) bool { return p.number == 0 })))

	before := s.ofPool
	s.ofPool, s.status = map[config.Ref][2]host.Path{}, nil
	for i, w := range wants {
		if p := chosen[i]; p != nil && p.number != 0 {
			both := s.ofPool[w.Ref]
			both[iprange.FamilyOf(w.Addr)] = host.Path{Number: p.number, Link: p.link}
			s.ofPool[w.Ref] = both
		}
		s.status = append(s.status, s.statusOf(w, chosen[i], errs))
	}
	s.status = merge(s.status)
	return !maps.Equal(before, s.ofPool)
}

func (s *Set) newNumber(p *path, paths []*path) (steering.ID, error) {
	f := iprange.FamilyOf(p.addr)
	free := slices.DeleteFunc(s.kernel.usableNumbers(f), func(number steering.ID) bool {
		return slices.ContainsFunc(paths, func(other *path) bool { return other.number == number && iprange.FamilyOf(other.addr) == f })
	})
	if len(free) == 0 {
		return 0, fmt.Errorf("all marks in %#x are in use; give --route-marks other bits, or more", uint32(s.kernel.Marks))
	}
	return pickNumber(free, f, p.link, s.lastLinks), nil
}

// probe keeps one at each place where a gateway may be, and returns why any could not be opened.
func (s *Set) probe(wants []Want, now time.Time) map[place]error {
	errs, idle := map[place]error{}, maps.Clone(s.probes)
	for _, w := range wants {
		for _, link := range w.Links {
			at := place{w.Addr, link.index()}
			if delete(idle, at); s.probes[at] == nil {
				p, err := openProbe(at, s.changed)
				if err != nil {
					errs[at] = err
					continue
				}
				s.probes[at] = p
			}
			s.probes[at].ask(link, now)
		}
	}
	for at, p := range idle {
		p.close()
		delete(s.probes, at)
	}
	return errs
}

func (s *Set) stateAt(at place) (v1alpha1.GatewayState, neighbor.MAC) {
	if p := s.probes[at]; p != nil {
		return p.state()
	}
	return v1alpha1.GatewaySilent, neighbor.MAC{}
}

func (s *Set) statusOf(w Want, p *path, errs map[place]error) v1alpha1.GatewayStatus {
	status := v1alpha1.GatewayStatus{Address: w.Addr.String(), Pools: []string{w.Pool}, State: v1alpha1.GatewaySilent}
	if p == nil {
		for _, link := range w.Links {
			if state, _ := s.stateAt(place{w.Addr, link.index()}); state == v1alpha1.GatewayAsking {
				status.State = state
			}
		}
		return status
	}
	status.Link = p.via.Name
	// A link that is down takes no routes, but silence says that better.
	if status.State, _ = s.stateAt(p.place); errs[p.place] != nil && p.via.Carrier {
		status.State, status.Error = v1alpha1.GatewayUnroutable, errs[p.place].Error()
	}
	return status
}

// PathOf returns the Path of a pool's addresses of one family.
func (s *Set) PathOf(pool config.Ref, f iprange.Family) host.Path { return s.ofPool[pool][f] }

// Paths returns all, by iprange.Family.
func (s *Set) Paths() (paths [2][]host.Path) {
	for at, number := range s.numbers {
		f := iprange.FamilyOf(at.addr)
		paths[f] = append(paths[f], host.Path{Number: number, Link: at.link})
	}
	return paths
}

// StrictLinks returns those links of the IPv4 paths that have strict rp_filter.
func (s *Set) StrictLinks() []steering.LinkIndex { return s.strict }

// Status returns how each gateway stood at the last Sync.
func (s *Set) Status() []v1alpha1.GatewayStatus { return s.status }

// Close leaves the kernel as it is, for the next speaker.
func (s *Set) Close() { s.probe(nil, time.Time{}) }
