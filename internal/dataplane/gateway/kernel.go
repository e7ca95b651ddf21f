package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// kernel keeps the routes, rules and neighbour entries of the paths.
type kernel struct {
	Settings
	// earlierTable is the FirstTable of the speaker that has left the paths.
	earlierTable uint32
	// installed is what this speaker or an earlier one has added.
	installed map[item]bool
}

// item is something in the kernel. It is a comparable value.
type item interface {
	// add succeeds if it is there already.
	add() error
	remove() error
}

// readKernel finds what an earlier speaker has left. Every path has a rule, so the routes are read only if there is one.
func readKernel(s Settings) *kernel {
	k := &kernel{s, s.FirstTable, map[item]bool{}}
	for f := range netlinkFamily {
		rules := listRules(iprange.Family(f))
		if i := slices.IndexFunc(rules, func(r netlink.Rule) bool {
			return r.Protocol == RouteProtocol && r.Priority == endPriority && r.Mark == s.signature()
		}); i >= 0 {
			k.earlierTable = uint32(rules[i].Table)
		}
		ours := slices.DeleteFunc(rules, func(r netlink.Rule) bool { return !k.owns(r.Protocol, r.Table) })
		for _, r := range ours {
			found := ruleOf(iprange.Family(f), r)
			if k.installed[found] = true; found.priority == clientPriority {
				k.installed[podRule(found)] = true
			}
		}
		if len(ours) == 0 {
			continue
		}
		// A route that is missed here is added again by the first sync.
		_ = netlink.RouteListFilteredIter(netlinkFamily[f], &netlink.Route{Protocol: RouteProtocol}, netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
			if k.owns(RouteProtocol, r.Table) {
				k.inherit(routeOf(r))
			}
			return true
		})
	}
	return k
}

func (k *kernel) owns(protocol uint8, table int) bool {
	from := func(first uint32) bool { return table >= int(first) && table < int(first)+TableCount }
	return protocol == RouteProtocol && (from(k.FirstTable) || from(k.earlierTable))
}

func (k *kernel) inherit(r route) {
	k.installed[r] = true
	if r.metric&ownsSetting != 0 {
		k.installed[validMark{r.link}] = true
	}
	if r.metric&ownsNeighbor != 0 {
		k.installed[neighborEntry{place: place{r.via, r.link}}] = true
	}
}

// paths returns the numbers of those that are installed.
func (k *kernel) paths() map[place]steering.ID {
	numbers := map[place]steering.ID{}
	for it := range k.installed {
		if r, isRoute := it.(route); isRoute && r.via.IsValid() && r.table-k.earlierTable <= uint32(k.Marks.Paths()) {
			numbers[place{r.via, r.link}] = steering.ID(r.table - k.earlierTable)
		}
	}
	return numbers
}

// foreignMarks returns a test of whether another program's rule would match a mark. Another installation counts only by its paths.
func (k *kernel) foreignMarks(f iprange.Family) func(mark uint32) bool {
	foreign := slices.DeleteFunc(listRules(f), func(r netlink.Rule) bool {
		return k.owns(r.Protocol, r.Table) || r.Protocol == RouteProtocol && r.Priority != lookupPriority || r.Mark == 0 || r.Mask == nil || r.Invert
	})
	return func(mark uint32) bool {
		return slices.ContainsFunc(foreign, func(r netlink.Rule) bool { return mark&*r.Mask == r.Mark })
	}
}

// usableNumbers leaves out those whose mark is foreign.
func (k *kernel) usableNumbers(f iprange.Family) (numbers []steering.ID) {
	foreign := k.foreignMarks(f)
	for number := steering.ID(1); number <= k.Marks.Paths(); number++ {
		if mark := k.Marks.Of(number); !foreign(mark) && !foreign(mark|k.Marks.Flag()) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// strict reports whether a path needs the rules for strict rp_filter, and their mark is free.
func (k *kernel) strict(p *path) bool {
	return p.addr.Is4() && filtersStrictly(p.via.Name) && !k.foreignMarks(iprange.IPv4)(k.Marks.Flag())
}

// sync adds everything again, since the kernel drops routes when a link goes down, and network managers
// drop what they do not know. It returns the first error of each path.
func (k *kernel) sync(paths []*path) map[place]error {
	wanted, ofPath := map[item]bool{}, make([][]item, len(paths))
	for i, p := range paths {
		ofPath[i] = k.itemsOf(p)
		for _, it := range ofPath[i] {
			wanted[it] = true
		}
	}
	for _, it := range slices.SortedFunc(maps.Keys(k.installed), func(a, b item) int { return cmp.Compare(removalOrder(a), removalOrder(b)) }) {
		if !wanted[it] && !replaced(it, wanted) {
			_ = it.remove() // It may have gone with its link.
		}
	}
	k.installed, k.earlierTable = wanted, k.FirstTable
	errs := map[place]error{}
	for i, p := range paths {
		for _, it := range ofPath[i] {
			if err := it.add(); err != nil && !errors.Is(err, unix.EEXIST) && errs[p.place] == nil {
				errs[p.place] = fmt.Errorf("adding %v: %w", it, err)
			}
		}
	}
	return errs
}

// removalOrder takes the last rule away last, since the next speaker finds all else by it.
func removalOrder(it item) int {
	r, _ := it.(rule)
	return r.priority
}

// replaced reports whether an item is a neighbour entry whose MAC changes. Removing it first would lose packets.
func replaced(old item, wanted map[item]bool) bool {
	entry, isEntry := old.(neighborEntry)
	for it := range wanted {
		if other, ok := it.(neighborEntry); ok && isEntry && other.place == entry.place {
			return true
		}
	}
	return false
}

// itemsOf returns what a path needs, in the order in which to add it.
func (k *kernel) itemsOf(p *path) (items []item) {
	f, table := iprange.FamilyOf(p.addr), k.FirstTable+uint32(p.number)
	viaGateway := route{table: table, link: p.link, to: netip.PrefixFrom(p.addr, 0).Masked(), via: p.addr}
	if setting := (validMark{p.link}); f == iprange.IPv4 && (k.installed[setting] || setting.off()) {
		items, viaGateway.metric = append(items, setting), viaGateway.metric|ownsSetting
	}
	if p.resolvesItself() {
		items, viaGateway.metric = append(items, neighborEntry{p.place, p.mac}), viaGateway.metric|ownsNeighbor
	}
	items = append(items, viaGateway)
	for _, prefix := range slices.Concat(p.onLink, p.via.Prefixes, p.via.Segment, onLinkRoute(p.place)) {
		if iprange.FamilyOf(prefix.Addr()) == f && !prefix.IsSingleIP() && prefix.Addr().IsGlobalUnicast() {
			items = append(items, route{table: table, link: p.link, to: prefix.Masked()})
		}
	}
	// A packet that has come in by the link is on its way to a Pod, and keeps to the node's own routes. The check of its
	// reverse path looks as if it came by another link. A reply that has come in by the link has the flag.
	mark := k.Marks.Of(p.number)
	items = append(items,
		rule{family: f, priority: endPriority, table: k.FirstTable, mark: k.signature()},
		rule{family: f, priority: skipPriority, table: table, mark: mark, mask: uint32(k.Marks), from: p.via.Name},
		rule{family: f, priority: lookupPriority, table: table, mark: mark, mask: k.Marks.Numbers()})
	if p.strict {
		// A request that leaves by the link again has the flag alone. Its route and its reverse path then differ only in
		// their destination. The node has a route of its own to the Pod, and the gateway stands in for its default route.
		toClient := rule{family: f, priority: clientPriority, table: table, mark: k.Marks.Flag(), mask: uint32(k.Marks), from: p.via.Name}
		items = append(items, toClient, podRule(toClient))
	}
	return items
}

// podRule returns the rule that goes before one with clientPriority. It tries the node's own routes, but for the default.
func podRule(toClient rule) rule {
	toClient.priority, toClient.table = podPriority, unix.RT_TABLE_MAIN
	return toClient
}
