package allocator

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/service"
)

// binding is the terms on which a Service holds an address. A service.Assignment stores it.
type binding struct {
	pool       string        // the pool that it was last held from
	lease      *lease        // nil unless it comes from a DHCP server
	since      time.Time     // when the Service got it
	ports      service.Ports // those that the Service has the right to
	portsAdded bool
	tentative  bool // it has never worked for the Service
	// firmAt is the Unix time until which a confirmed address may still be passed over. It is not
	// stored, and is so narrow that it makes a binding no larger.
	firmAt     uint32
	orphaned   Reason // Orphaned or OrphanedPoolDeleted, while no pool admits it
	orphanedAt time.Time
}

// deadline returns when an orphaned address is given up, or the zero time. The
// time on record is cut to the second, so a second is added.
func (b *binding) deadline(s Settings) time.Time {
	switch {
	case b == nil || b.orphaned == "":
		return time.Time{}
	case b.orphaned == Orphaned:
		return b.orphanedAt.Add(s.ExcludedGrace + time.Second)
	default:
		return b.orphanedAt.Add(s.DeletedGrace + time.Second)
	}
}

// deadline returns when one of e's grace periods or waits ends, or the zero time.
func (a *Allocator) deadline(e *entry) time.Time {
	next := e.restoreDeadline
	for _, addr := range e.addrs {
		next = earliest(next, e.binding(addr).deadline(a.settings))
	}
	return next
}

// bind gives e an address, in place of the one of that family that it has.
func (a *Allocator) bind(e *entry, addr netip.Addr) {
	position := len(e.addrs)
	if old := e.addr(iprange.FamilyOf(addr)); old == addr {
		return
	} else if old.IsValid() {
		position = slices.Index(e.addrs, old)
		a.drop(e, old)
	} else if len(e.Addrs) > 0 && e.Addrs[0].Is4() == addr.Is4() && slices.Contains(e.lingering, e.Addrs[0]) {
		position = 0 // In the status, too, it takes the place of the one that was lost.
	}
	s := a.ledger.hold(e, addr, position, a.settings.Term)
	*e.binding(addr) = binding{since: a.now.UTC().Truncate(time.Second), ports: e.Sharing.Ports, tentative: !a.policy.hasUsed(e, addr)}
	delete(a.policy.occupancy.leaving, departure{e, addr})
	e.restoring, e.restoreDeadline = false, time.Time{}
	if s.pool != nil {
		e.binding(addr).pool = s.pool.Name
	}
	if s.pool != nil && !s.pool.Contains(addr) {
		a.holdLease(e, a.leases.byAddr[addr])
	}
	a.scheduler.wake(event{addr: addr}, event{sharingKey: e.Sharing.Key})
	if len(s.holders) > 1 && (s.pool != nil && a.policy.private(s.pool, addr) || len(a.policy.claimants[addr]) > 0) {
		a.scheduler.enqueue(s.holders...)
	}
}

// drop takes an address from e. It lingers until release.
func (a *Allocator) drop(e *entry, addr netip.Addr) {
	a.ledger.linger(e, addr)
	held := e.heldLease()
	e.bindings[iprange.FamilyOf(addr)] = nil
	a.leaseChanged(e, held)
	a.scheduler.enqueue(a.ledger.holders(addr)...)
	a.scheduler.wake(event{quotaOf: e.ns})
}

// release lets others have an address that has left e's status.
func (a *Allocator) release(e *entry, addr netip.Addr) {
	delete(a.policy.occupancy.leaving, departure{e, addr})
	if s := a.ledger.release(e, addr); len(s.holders) > 0 {
		a.wakeSharers(addr)
	} else {
		a.unblocked(addr)
		a.forgetOldest()
	}
}

// unblocked offers an address that is no longer lingering, reserved, claimed, or a node's or another host's.
func (a *Allocator) unblocked(addr netip.Addr) {
	a.wakeSharers(addr)
	if p := a.poolOf(addr); p != nil {
		if s := a.ledger.slots[addr]; s == nil || s.freedAt != 0 {
			p.source.release(addr)
		}
		a.scheduler.vacancies.add(vacancy{p, iprange.FamilyOf(addr)})
	}
}

// wakeSharers reconsiders the Services that hold addr, wait for it, or might share it.
func (a *Allocator) wakeSharers(addr netip.Addr) {
	a.scheduler.wake(event{addr: addr})
	if holders := a.ledger.holders(addr); len(holders) > 0 {
		a.scheduler.enqueue(holders...)
		a.scheduler.wake(event{sharingKey: holders[0].Sharing.Key})
	}
}

// revalidate takes from e the addresses that it can no longer have.
// It returns those that e has passed over.
func (a *Allocator) revalidate(e *entry) (passedOver []netip.Addr) {
	if !slices.ContainsFunc(e.addrs, func(addr netip.Addr) bool { return !e.binding(addr).firm(a.now) }) {
		clear(e.left[:])
	}
	for _, addr := range e.addrs {
		b, p, reason := e.binding(addr), a.policy.admittingPool(e, addr), OrphanedPoolDeleted
		if from := a.policy.model.Pool(b.pool); from != nil && !from.Empty() {
			reason = Orphaned
		}
		if p != nil {
			b.orphaned, b.orphanedAt = "", time.Time{}
			// An address that a range now has is no longer leased.
			if held := b.lease; held != nil && p.Contains(addr) {
				b.lease = nil
				a.leaseChanged(e, held)
			}
			if !a.policy.cameFromRequested(e, addr) {
				b.pool = p.Name
			}
		} else if reason != b.orphaned {
			b.orphaned, b.orphanedAt = reason, a.now.UTC().Truncate(time.Second)
		}

		expired := p == nil && !a.now.Before(b.deadline(a.settings)) || b.lease != nil && b.lease.addr != addr
		released := slices.Contains(e.Release, addr) && a.policy.releasable(e, addr)
		// Other conflicts are tolerated, but on another namespace's port e would take its traffic.
		intrudes := !slices.Equal(b.ports, e.Sharing.Ports) && len(a.policy.portsOfOthers(e, addr)) > 0
		lost := expired || released || intrudes || !slices.Contains(e.Families, iprange.FamilyOf(addr))
		switch b.ports = e.Sharing.Ports; {
		case lost:
			clear(e.left[:])
			a.drop(e, addr)
		case a.passOver(e, addr):
			passedOver = append(passedOver, addr)
			a.drop(e, addr)
		}
	}
	return passedOver
}

// updateRecord brings e's record up to date. A record that changes gets the next serial number.
func (a *Allocator) updateRecord(e *entry) {
	r := service.Record{Class: a.settings.Class, Term: e.record.Term, Serial: e.record.Serial, Retiring: e.retiring, Restoring: e.restoring}
	for _, addr := range e.addrs {
		b := e.binding(addr)
		r.Assignments = append(r.Assignments, service.Assignment{
			Addr: addr, Pool: b.pool, Lease: cmp.Or(b.lease, &lease{}).owner, Since: b.since, Epoch: a.ledger.slots[addr].epoch, Ports: b.ports.Recordable(), PortsAdded: b.portsAdded,
			Tentative: b.tentative, Orphaned: b.orphanedAt, PoolDeleted: b.orphaned == OrphanedPoolDeleted, Releasable: a.policy.releasable(e, addr),
		})
	}
	switch {
	case len(r.Assignments) == 0:
		r.Term, r.Serial = 0, 0
	case !r.Equal(e.record) || r.Term <= 0 || r.Term > a.settings.Term:
		a.serial++
		r.Term, r.Serial = a.settings.Term, a.serial
	}
	// Once the Service shows the record, one copy in memory is enough.
	if e.record = r; r.Equal(e.Record) {
		e.record = e.Record
	}
}

// orphanCondition describes the orphaned addresses that e gives up first, if it has any.
func (a *Allocator) orphanCondition(e *entry) (c *condition, since time.Time) {
	b := e.bindings[iprange.IPv4]
	deadline := earliest(b.deadline(a.settings), e.bindings[iprange.IPv6].deadline(a.settings))
	if deadline.IsZero() {
		return nil, time.Time{}
	} else if !deadline.Equal(b.deadline(a.settings)) {
		b = e.bindings[iprange.IPv6]
	}
	pool, cause := "its pool", "no longer has it or no longer admits this Service"
	if b.orphaned == OrphanedPoolDeleted {
		cause = "is gone"
	}
	if b.pool != "" {
		pool = "pool " + config.Quote(b.pool)
	}
	first := slices.DeleteFunc(slices.Clone(e.addrs), func(addr netip.Addr) bool { return !e.binding(addr).deadline(a.settings).Equal(deadline) })
	return conditionf(b.orphaned, "%s is orphaned: %s %s. It is kept until %s; restore the pool, or give it up now with the annotation %s=%[1]s",
		iprange.Join(first, ","), pool, cause, deadline.UTC().Format(time.RFC3339), v1alpha1.AnnotationRelease), b.orphanedAt
}
