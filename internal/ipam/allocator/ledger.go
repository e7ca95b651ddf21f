package allocator

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/btree"

	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/service"
)

// ledger records who holds which address. It applies no rule.
type ledger struct {
	locate   func(netip.Addr) *pool
	entries  map[service.Key]*entry
	slots    map[netip.Addr]*slot
	byPool   multimap[*pool, *slot] // under nil, those that lie in no pool
	freed    freedList
	recount  set[*namespace] // whose use of a quota may have changed
	revision Revision
}

func newLedger(locate func(netip.Addr) *pool) *ledger {
	return &ledger{
		locate: locate, entries: map[service.Key]*entry{}, slots: map[netip.Addr]*slot{}, byPool: multimap[*pool, *slot]{},
		freed: freedList{all: newTree(compareFreed), byService: multimap[service.Key, *slot]{}}, recount: set[*namespace]{},
	}
}

// entry is a Service and what has been decided for it. Its lists of addresses are
// replaced and never edited, so a loop over one may change it.
type entry struct {
	*service.Service
	ns *namespace

	addrs    []netip.Addr
	bindings [2]*binding // by family, and nil until it is needed
	// lingering is the addresses that it has lost but that its status may still
	// show. Nobody else gets them until the status has been seen without them.
	lingering []netip.Addr
	retiring  []netip.Addr // those of lingering that stay in its status while their prefix is valid
	foreign   []netip.Addr // in its status, from another writer
	unread    bool         // its status has changed, perhaps by another writer

	// left is the addresses that it has given up for a requested pool, until their successors have worked. It is indexed by family.
	left [2]netip.Addr

	restoring       bool      // it comes from a backup, and has had no address since
	restoreDeadline time.Time // when it stops waiting for the rest of the restore

	// awaitedLease is one that it counts on and does not hold yet. lastLease is the last that it has held or waited for.
	awaitedLease, lastLease *lease
	asksForLease            bool // in the decision that is being made

	record  service.Record
	outcome *Outcome
}

// compareEntries orders Services oldest first.
func compareEntries(a, b *entry) int {
	if n := a.Created.Compare(b.Created); n != 0 {
		return n
	}
	return service.Compare(a.Key, b.Key)
}

// addr returns e's address of one family, which is invalid if it has none.
func (e *entry) addr(f iprange.Family) netip.Addr { return ofFamily(e.addrs, f) }

func (e *entry) binding(addr netip.Addr) *binding {
	f := iprange.FamilyOf(addr)
	if e.bindings[f] == nil {
		e.bindings[f] = &binding{}
	}
	return e.bindings[f]
}

// slot is an address that is held, lingers, or was freed lately. Other addresses take no memory.
type slot struct {
	addr      netip.Addr
	pool      *pool    // nil if it lies in none
	holders   []*entry // oldest first
	lingerers []*entry
	epoch     int32 // see service.Assignment

	freedBy service.Key
	freedAt uint64 // its place in the order of freeing; 0 while it is in use
}

func (s *slot) family() iprange.Family { return iprange.FamilyOf(s.addr) }

// poolAccount is the ledger's indexes of one pool.
type poolAccount struct {
	assigned [2]int64
	freed    [2]*btree.BTreeG[*slot] // longest freed first; nil until needed
	shared   map[groupKey]*group
}

// namespaceAccount is the ledger's indexes of one namespace.
type namespaceAccount struct {
	entries  set[*entry]
	held     map[*pool]int      // distinct addresses
	unpooled map[netip.Addr]int // its holders of each address that lies in no pool
}

func (l *ledger) holders(addr netip.Addr) []*entry {
	if s := l.slots[addr]; s != nil {
		return s.holders
	}
	return nil
}

// update looks up the pool of an address again, edits its slot, and keeps every index right.
func (l *ledger) update(addr netip.Addr, edit func(*slot)) *slot {
	s := l.slots[addr]
	if s == nil {
		s = &slot{addr: addr}
		l.slots[addr] = s
	} else {
		l.index(s, -1)
	}
	s.pool = l.locate(addr)
	edit(s)
	l.index(s, +1)
	return s
}

// relocate updates the slots of some pools, and returns their holders.
func (l *ledger) relocate(pools ...*pool) (holders []*entry) {
	slots := set[*slot]{}
	for _, p := range pools {
		maps.Copy(slots, l.byPool[p])
	}
	for s := range slots {
		holders = append(holders, l.update(s.addr, func(*slot) {}).holders...)
	}
	return holders
}

// index adds a slot to the counts and indexes (+1), or takes it out (-1).
func (l *ledger) index(s *slot, sign int) {
	l.byPool.update(s.pool, s, sign)
	switch {
	case s.freedAt != 0:
		l.revision.Freed++
		l.freed.index(s, sign)
	case s.pool == nil:
		l.revision.Orphans++
		for _, h := range s.holders {
			count(h.ns.unpooled, s.addr, sign)
		}
	case len(s.holders) > 0:
		l.revision.Usage++
		s.pool.assigned[s.family()] += int64(sign)
		s.pool.indexShared(s, sign)
		for i, h := range s.holders {
			if !slices.ContainsFunc(s.holders[:i], func(o *entry) bool { return o.ns == h.ns }) {
				count(h.ns.held, s.pool, sign)
				if len(s.pool.quotas()) > 0 {
					l.recount.add(h.ns)
				}
			}
		}
	}
}

// hold makes e a holder of addr, which takes a position among e's addresses.
func (l *ledger) hold(e *entry, addr netip.Addr, position int, term int32) *slot {
	e.addrs, e.lingering = slices.Insert(slices.Clone(e.addrs), position, addr), without(e.lingering, addr)
	return l.update(addr, func(s *slot) {
		if len(s.holders) == 0 {
			s.epoch = term
		}
		i, _ := slices.BinarySearchFunc(s.holders, e, compareEntries)
		s.holders, s.lingerers, s.freedAt = slices.Insert(s.holders, i, e), without(s.lingerers, e), 0
	})
}

// linger ends e's hold on addr, if it has one, and keeps addr from other Services.
func (l *ledger) linger(e *entry, addr netip.Addr) {
	e.addrs, e.lingering = without(e.addrs, addr), slices.Concat(e.lingering, []netip.Addr{addr})
	l.update(addr, func(s *slot) { s.holders, s.lingerers, s.freedAt = without(s.holders, e), append(s.lingerers, e), 0 })
}

// release ends the lingering of addr in e. The address is free if nobody else has it.
func (l *ledger) release(e *entry, addr netip.Addr) *slot {
	e.lingering = without(e.lingering, addr)
	l.revision.Released++
	return l.update(addr, func(s *slot) {
		if s.lingerers = without(s.lingerers, e); len(s.lingerers)+len(s.holders) == 0 {
			s.freedBy, s.freedAt = e.Key, l.freed.next()
		}
	})
}

// reshare replaces e's Service with one that has other ports or another sharing key.
func (l *ledger) reshare(e *entry, svc *service.Service) {
	for _, addr := range e.addrs {
		l.index(l.slots[addr], -1)
		b, ports := e.binding(addr), svc.Sharing.Ports
		b.ports, b.portsAdded = b.ports.Intersect(ports), b.portsAdded || len(ports.Intersect(e.Sharing.Ports)) < len(ports)
	}
	e.Service = svc
	for _, addr := range e.addrs {
		l.index(l.slots[addr], +1)
	}
}

type set[T comparable] map[T]struct{}

func (s set[T]) add(v T) { s[v] = struct{}{} }

// multimap has a set for each key, and no empty one.
type multimap[K, V comparable] map[K]set[V]

// update adds a value (+1) or removes it (-1).
func (m multimap[K, V]) update(key K, v V, sign int) {
	switch {
	case sign < 0:
		if delete(m[key], v); len(m[key]) == 0 {
			delete(m, key)
		}
	case m[key] == nil:
		m[key] = set[V]{v: {}}
	default:
		m[key].add(v)
	}
}

// count adds n to a counter and returns the sum. It removes the counter at zero.
func count[K comparable](counters map[K]int, key K, n int) int {
	if counters[key] += n; counters[key] == 0 {
		delete(counters, key)
	}
	return counters[key]
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewG(16, func(a, b T) bool { return compare(a, b) < 0 })
}

func without[T comparable](list []T, v T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(o T) bool { return o == v })
}

func ofFamily(addrs []netip.Addr, f iprange.Family) netip.Addr {
	for _, addr := range addrs {
		if iprange.FamilyOf(addr) == f {
			return addr
		}
	}
	return netip.Addr{}
}
