package allocator

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

// trial picks addresses for one Service. Nothing changes until it is committed,
// so a request that cannot be met costs the Service nothing.
type trial struct {
	*Allocator
	*entry
	requested *pool
	retrying  bool // no pool has a free address, so it may have one that was passed over

	// These are indexed by family.
	wanted  [2]bool // it lacks an address, or has one outside the requested pool
	picks   [2]netip.Addr
	awaited [2]*condition // it waits for a reserved address or for the network, and takes no other
}

func (a *Allocator) newTrial(e *entry) (*trial, *condition) {
	t := &trial{Allocator: a, entry: e}
	if name := e.Request.Pool; name != "" {
		def := a.policy.model.Requested(e.ns.name, name)
		if def == nil {
			return t, conditionf(PoolNotFound, "the requested pool %s does not exist, or is not Ready; correct the address-pool annotation or the pool", config.Quote(name))
		}
		t.requested = a.pools.byName[def.Name]
	}
	for _, f := range e.Families {
		held := e.addr(f)
		t.wanted[f] = !held.IsValid() || t.requested != nil && a.poolOf(held) != t.requested && !a.policy.cameFromRequested(e, held)
	}
	return t, nil
}

// missing returns the wanted families that have no pick, the primary one first.
func (t *trial) missing() (families []iprange.Family) {
	for _, f := range t.Families {
		if t.wanted[f] && !t.picks[f].IsValid() {
			families = append(families, f)
		}
	}
	return families
}

// acceptsOneFamily reports whether to commit a trial that did not find everything. That
// needs a Service to which two families are only a preference. It gives up a working
// address only for one in a requested pool that lacks the other family.
func (t *trial) acceptsOneFamily() bool {
	if !t.AnyFamily || len(t.Request.Addrs) > 0 {
		return false
	}
	return !slices.ContainsFunc(t.missing(), func(f iprange.Family) bool {
		return t.addr(f).IsValid() && (t.requested.Has(f) || !t.picks[1-f].IsValid())
	})
}

// commit gives the Service the picks, or says why it must wait a little longer.
func (t *trial) commit() *condition {
	if r := t.premature(); r != nil {
		return r
	}
	for _, f := range t.missing() {
		if held := t.addr(f); held.IsValid() && len(t.Request.Addrs) == 0 {
			t.leave(t.entry, f)
			t.drop(t.entry, held)
		}
	}
	// The first address decides which node announces, so a known order is kept.
	for _, addr := range slices.Concat(t.Request.Addrs, t.Remembered(), t.picks[:]) {
		if f := iprange.FamilyOf(addr); addr.IsValid() && t.picks[f] == addr {
			t.leave(t.entry, f)
			t.bind(t.entry, addr)
			t.wanted[f] = false
		}
	}
	return nil
}

// refusal says why the Service may not have addr, or returns nil.
func (t *trial) refusal(addr netip.Addr) *condition {
	p := t.poolOf(addr)
	switch {
	case p == nil && t.policy.model.PoolOfSuffix(addr) != nil && !t.policy.model.PoolOfSuffix(addr).Prefixes.Current.IsValid():
		return awaitingPrefix(t.policy.model.PoolOfSuffix(addr).Name)
	case p == nil && t.avoids(addr):
		return conditionf(AddressNotInPool, "no pool contains %s, because avoidBuggyIPs leaves it out", addr)
	case p == nil:
		return conditionf(AddressNotInPool, "no pool contains %s", iprange.Written(addr))
	case t.requested != nil && p != t.requested:
		return conditionf(AddressNotInPool, "%s is not in the requested pool %s", addr, config.Quote(t.requested.Name))
	}
	// A server may give the same address again, and there is then no other to try first.
	retrying := t.retrying || !p.Contains(addr)
	return cmp.Or(t.watchQuota(t.policy.refusal(t.entry, p, addr, t.picks)), t.leasedToAnother(t.entry, p, addr), t.policy.heldByOtherHost(t.entry, addr, retrying))
}

// avoids reports whether a pool has addr in its ranges, and leaves it out.
func (t *trial) avoids(addr netip.Addr) bool {
	around := t.policy.model.Announcing(addr)
	return around != nil && around.Avoids(addr) && slices.ContainsFunc(around.Ranges, func(r iprange.Range) bool { return r.Contains(addr) })
}

// watchQuota returns c. If c is about a quota, a release in the namespace will wake the Service.
func (t *trial) watchQuota(c *condition) *condition {
	if c != nil && c.reason == QuotaExceeded {
		t.scheduler.waitFor(t.entry, event{quotaOf: t.ns})
	}
	return c
}

// try picks addr if the Service may have it.
func (t *trial) try(addr netip.Addr) *condition {
	r := t.refusal(addr)
	if r == nil {
		t.picks[iprange.FamilyOf(addr)] = addr
	}
	return r
}

func (t *trial) pickRequested() *condition {
	for _, addr := range t.Request.Addrs {
		if slices.Contains(t.addrs, addr) {
			continue
		}
		if r := t.try(addr); r != nil {
			return cmp.Or(t.leaseAgain(addr), r)
		}
	}
	return nil
}

// pickReserved picks the addresses that are reserved for the Service.
func (t *trial) pickReserved() {
	for _, r := range t.policy.model.ReservedFor(t.Key) {
		switch f, follower := iprange.FamilyOf(r.Addr), t.policy.model.PoolOfSuffix(r.Addr); {
		case !t.wanted[f], t.requested != nil && t.poolOf(r.Addr) != t.requested:
		case follower != nil && !follower.Prefixes.Current.IsValid():
			t.awaited[f] = awaitingPrefix(follower.Name)
		case r.Dormant:
			t.awaited[f] = conditionf(AddressReserved, "PoolPolicy %s reserves %s for it, which lies in none of that policy's pools", r.Policy, iprange.Written(r.Addr))
		default:
			if why := t.try(r.Addr); why != nil {
				t.awaited[f] = conditionf(why.reason, "it waits for its reserved address: %s", why)
			}
		}
	}
}

// open returns the missing families for which any address will do.
func (t *trial) open() []iprange.Family {
	return slices.DeleteFunc(t.missing(), func(f iprange.Family) bool { return t.awaited[f] != nil })
}

// pickClaimed picks the addresses in the Service's own spec.externalIPs that it may have.
func (t *trial) pickClaimed(families ...iprange.Family) {
	for _, addr := range t.policy.claims[t.Key] {
		if f := iprange.FamilyOf(addr); slices.Contains(families, f) && !t.picks[f].IsValid() {
			t.try(addr)
		}
	}
}

// pickRemembered picks the addresses that the Service had, if it may have them.
func (t *trial) pickRemembered(families ...iprange.Family) {
	for _, f := range families {
		if addr := ofFamily(t.Remembered(), f); addr.IsValid() {
			t.try(t.renumbered(addr, t.PoolOf(addr)))
		}
	}
}

// pickFromLastPool has a Service wait for the network of the pool that it comes from. It may then get the same address again.
func (t *trial) pickFromLastPool(pools []*config.Pool) {
	for _, f := range t.open() {
		name := t.PoolOf(ofFamily(t.Remembered(), f))
		if f == iprange.IPv4 && t.lastLease != nil && len(t.Remembered()) > 0 {
			name = t.lastLease.pool
		}
		// The candidates may be of an earlier Model that allocates alike.
		if i := slices.IndexFunc(pools, func(p *config.Pool) bool { return p.Name == name }); i >= 0 && pools[i].FromNetwork() {
			t.pickFrom(pools[i], f)
		}
	}
}

// pickAny picks an address for each wanted family, or says what is missing.
func (t *trial) pickAny() *condition {
	if len(t.missing()) == 0 {
		return nil
	}
	pools, none := t.candidates()
	t.pickReserved()
	open := t.open()
	t.pickRemembered(open...)
	t.pickClaimed(open...)
	t.pickFromLastPool(pools)
	t.pickFromPools(pools, t.open()...)

	// The first family may have used up a quota that only the second one needed.
	if missing, picks := t.open(), t.picks; len(open) == 2 && len(missing) == 1 {
		t.picks = [2]netip.Addr{}
		for _, f := range []iprange.Family{missing[0], 1 - missing[0]} {
			t.pickRemembered(f)
			t.pickClaimed(f)
			if !t.picks[f].IsValid() {
				t.pickFromPools(pools, f)
			}
		}
		// If only one family fits, that is the one which the Service has already, so that it can move.
		if f := missing[0]; len(t.missing()) > 0 && (!t.picks[f].IsValid() || !t.addr(f).IsValid() || t.addr(1-f).IsValid()) {
			t.picks = picks
		}
	}

	if missing := t.missing(); len(missing) > 0 {
		if r := cmp.Or(t.awaited[missing[0]], none); r != nil {
			return r
		}
		return t.shortage(pools, missing[0])
	}
	return nil
}

// pickFromPools goes through the pinned pools, and then the others. Among either,
// a pool that has both families goes before a pair from two pools.
func (t *trial) pickFromPools(pools []*config.Pool, families ...iprange.Family) {
	split := slices.IndexFunc(pools, func(p *config.Pool) bool { return !p.Pinned })
	if split < 0 {
		split = len(pools)
	}
	for _, tier := range [][]*config.Pool{pools[:split], pools[split:]} {
		if len(families) == 2 && len(t.missing()) == 2 {
			t.pickPair(tier)
		}
		for _, f := range families {
			for i := 0; i < len(tier) && !t.picks[f].IsValid(); i++ {
				t.pickFrom(tier[i], f)
			}
		}
	}
	for _, f := range families {
		t.preferPrevious(f)
		t.pickPassedOver(pools, f)
	}
}

// pickPassedOver is the last resort: an address that another host had, and may have given up.
// It is not worth an address that the Service has.
func (t *trial) pickPassedOver(pools []*config.Pool, f iprange.Family) {
	if t.picks[f].IsValid() || t.addr(f).IsValid() || t.awaited[f] != nil {
		return
	}
	t.retrying = true
	t.pickRemembered(f)
	for i := 0; i < len(pools) && !t.picks[f].IsValid(); i++ {
		if addr := t.nextRetry(t.pools.byName[pools[i].Name], f); addr.IsValid() && t.offers(pools[i]) {
			t.try(addr)
		}
	}
	t.retrying = false
}

// candidates returns the pools to look at, in order, or why there are none.
func (t *trial) candidates() ([]*config.Pool, *condition) {
	switch {
	case t.requested != nil:
		if r := t.barred(t.requested.Pool); r != nil {
			return nil, r
		}
		return []*config.Pool{t.requested.Pool}, nil
	case t.ns.awaits != "":
		return nil, t.carvingAdvice()
	}
	if name := t.policy.deletedPool(t.entry); name != "" {
		t.scheduler.waitFor(t.entry, event{quotaOf: t.ns})
		return nil, conditionf(NoPool, "namespace %s gets its addresses from pool %s, which is gone; restore it, or release the namespace's orphaned addresses",
			t.ns.name, config.Quote(name))
	}
	return t.ns.admitting, nil
}

// offers reports whether a candidate serves the Service. It does not look at Closed.
func (t *trial) offers(p *config.Pool) bool {
	return t.requested != nil || p.AutoAssign && !p.Delegated && (!t.ns.confined || t.ns.dedicates(p)) && p.AdmitsService(t.entry.Labels)
}

func (t *trial) pickPair(pools []*config.Pool) {
	for _, p := range pools {
		if !p.Has(iprange.IPv4) || !p.Has(iprange.IPv6) {
			continue
		}
		if t.pickFrom(p, iprange.IPv4) && t.pickFrom(p, iprange.IPv6) {
			return
		}
		t.picks = [2]netip.Addr{}
	}
}

// pickFrom picks an address to share, or else a free one. If the pool's source can only
// answer later, the Service waits for that, so that the order of pools holds.
func (t *trial) pickFrom(def *config.Pool, f iprange.Family) bool {
	if !def.Has(f) || def.Closed != "" || !t.offers(def) || t.awaited[f] != nil {
		return false
	}
	p := t.pools.byName[def.Name]
	for _, addr := range p.shareable(t.entry, f) {
		if (f != iprange.IPv4 || !t.staysWithLease(t.entry, p.Name)) && t.try(addr) == nil {
			return true
		}
	}
	addr, later := t.nextFree(p, t.entry, f)
	if leased := addr.IsValid() && !p.Contains(addr); (later || leased) && t.policy.overQuota(t.entry, p, f, t.picks) == nil {
		wait := t.watchQuota(p.source.request(t.entry, f))
		if leased {
			wait = t.try(addr)
		}
		t.awaited[f] = wait
		return wait == nil
	}
	return addr.IsValid() && t.try(addr) == nil
}

// nextFree returns what a pool's source offers, or else the address that was freed longest ago.
func (a *Allocator) nextFree(p *pool, to *entry, f iprange.Family) (addr netip.Addr, later bool) {
	if addr, later = p.source.offer(to, f); addr.IsValid() || later || p.freed[f] == nil {
		return addr, later
	}
	for s := range p.freed[f].Ascend {
		if !a.policy.blocked(s.addr) && a.poolOf(s.addr) == p && p.Contains(s.addr) {
			return s.addr, false
		}
	}
	return netip.Addr{}, false
}

func (a *Allocator) hasRoom(v vacancy) bool {
	addr, later := a.nextFree(v.pool, nil, v.family)
	return a.pools.byName[v.pool.Name] == v.pool && (addr.IsValid() || later || a.nextRetry(v.pool, v.family).IsValid())
}

func (a *Allocator) poolOf(addr netip.Addr) *pool { return a.pools.locate(addr) }

// preferPrevious replaces a pick with the address that a Service of this name had
// before, unless the pick is from a pool that outranks that one's.
func (t *trial) preferPrevious(f iprange.Family) {
	own := t.ledger.freed.latest(t.Key, f)
	if own == nil || own.pool == nil || !t.picks[f].IsValid() {
		return
	}
	if t.offers(own.pool.Pool) && own.pool.Rank() <= t.poolOf(t.picks[f]).Rank() {
		t.try(own.addr)
	}
}

// firstSetAside says why the first address of a pool is given to no Service that does not name it, or is empty.
func (t *trial) firstSetAside(def *config.Pool, f iprange.Family) string {
	for _, r := range def.Ranges {
		for _, addr := range []netip.Addr{r.First, r.First.Next()} { // The first may be left out by avoidBuggyIPs.
			if why := t.policy.whySetAside(addr); r.Family() == f && def.Contains(addr) && why != "" {
				return addr.String() + " " + why
			}
		}
	}
	return ""
}

// shortage says why none of pools has an address of one family for the Service.
func (t *trial) shortage(pools []*config.Pool, f iprange.Family) *condition {
	var full []string
	var shut *condition
	occupied, unused, aside := 0, true, ""
	for _, def := range pools {
		if !t.offers(def) || !def.Has(f) && !def.Empty() {
			continue
		}
		if def.Closed != "" {
			shut = cmp.Or(shut, closed(def))
			continue
		}
		p := t.pools.byName[def.Name]
		if addr, later := t.nextFree(p, t.entry, f); addr.IsValid() {
			return t.refusal(addr)
		} else if c := t.policy.overQuota(t.entry, p, f, t.picks); later && c != nil {
			return t.watchQuota(c)
		}
		name := config.Quote(def.Name)
		if def.DHCP && f == iprange.IPv4 {
			name += fmt.Sprintf(" (it may lease %d; a PoolPolicy's maxLeases sets that)", def.MaxLeases())
		}
		full, occupied = append(full, name), occupied+t.occupiedIn(p, f).count
		if unused = unused && p.assigned[f] == 0; unused {
			aside = cmp.Or(aside, t.firstSetAside(def, f))
		}
	}

	names := config.Summarize(full, 3, ", ")
	if occupied > 0 {
		names += fmt.Sprintf(" (other hosts have %d of the addresses)", occupied)
	}
	switch {
	case shut != nil && len(full) > 0:
		return conditionf(PoolFull, "no free %s address in %s, and %s", f, names, shut)
	case shut != nil:
		return shut
	case unused && aside != "" && occupied == 0:
		return conditionf(PoolFull, "no free %s address in %s, although no Service has one: %s; add addresses", f, names, aside)
	case len(full) > 0 && t.ns.confined:
		return conditionf(PoolFull, "no free %s address in %s, and namespace %s may use only its dedicated pools; add addresses or free one", f, names, t.ns.name)
	case len(full) > 0:
		return conditionf(PoolFull, "no free %s address in %s; add addresses or free one", f, names)
	case t.requested != nil:
		return conditionf(NoPool, "the requested pool %s has no %s addresses", config.Quote(t.requested.Name), f)
	case t.ns.confined:
		return conditionf(NoPool, "namespace %s may use only its dedicated pools, and none of them assigns %s addresses to this Service", t.ns.name, f)
	}
	return conditionf(NoPool, "no pool assigns %s addresses to this Service; add one, or request a pool that has autoAssign off", f)
}
