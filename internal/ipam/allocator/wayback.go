package allocator

import (
	"net/netip"
	"slices"

	"berthlb.io/berth/internal/iprange"
)

// A Service that requests another pool gives up its address before a speaker has asked for the new
// one. If other hosts prove to have all that is free in that pool, the Service goes back.

// leave notes that e gives up its address of one family for a requested pool. One that has not worked replaces no earlier one.
func (a *Allocator) leave(e *entry, f iprange.Family) {
	if addr := e.addr(f); addr.IsValid() && len(e.Request.Addrs) == 0 && (e.binding(addr).firm(a.now) || !e.left[f].IsValid()) {
		e.left[f] = addr
	}
}

// goBack gives e the addresses that it has left, in place of those that it has just passed over and found no successor for.
func (a *Allocator) goBack(e *entry, passedOver []netip.Addr) {
	if len(passedOver) == 0 || e.Request.Pool == "" || len(e.Request.Addrs) > 0 {
		return
	}
	moved := len(e.addrs) > 0
	for _, f := range e.Families {
		// A move to a pool of one family is meant to end the other, unless it fails altogether.
		if e.addr(f).IsValid() || moved && !ofFamily(passedOver, f).IsValid() {
			continue
		}
		t, former := &trial{Allocator: a, entry: e}, e.left[f]
		if e.left[f] = (netip.Addr{}); former.IsValid() && t.try(former) == nil {
			t.commit()
		}
	}
}

// poolsAwaitedByMovers returns the pools that are requested by a Service which has an address elsewhere.
func (a *Allocator) poolsAwaitedByMovers() map[*pool]bool {
	awaited := map[*pool]bool{}
	for _, e := range a.ledger.entries {
		def := a.policy.model.Requested(e.ns.name, e.Request.Pool)
		if def != nil && slices.ContainsFunc(slices.Concat(e.addrs, e.Addrs), func(addr netip.Addr) bool { return !def.Contains(addr) }) {
			awaited[a.pools.byName[def.Name]] = true
		}
	}
	return awaited
}
