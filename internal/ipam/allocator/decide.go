package allocator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

// decide brings one Service as close as it can get to what it asks for. It
// returns nil if that cannot be told yet.
func (a *Allocator) decide(e *entry) *Outcome {
	a.scheduler.stopWaiting(e)
	if !e.ns.known {
		return nil
	}
	passedOver := a.revalidate(e)
	unmet := a.satisfyAnew(e)
	if unmet != nil {
		a.goBack(e, passedOver)
		a.wait(e)
	}
	a.retire(e)
	if len(e.addrs) > 0 && !a.deadline(e).IsZero() {
		a.scheduler.timed.add(e)
	}
	a.updateRecord(e)
	// A wait of a moment is not worth a write.
	if unmet != nil && unmet.brief && slices.Equal(cmp.Or(e.outcome, &Outcome{Addrs: e.Addrs}).Addrs, e.addrs) {
		return nil
	}

	orphan, since := a.orphanCondition(e)
	o := &Outcome{Addrs: e.addrs, Foreign: e.foreign, Record: e.record, Since: since, Reason: Allocated}
	if unmet != nil && len(e.addrs) > 0 {
		unmet = conditionf(unmet.reason, "%s. The Service keeps %s", unmet, iprange.Join(e.addrs, " and "))
	}
	var sharing, violation, claim *condition
	for _, addr := range slices.Backward(e.addrs) { // Backward, so that the first address is the one reported.
		if c := a.policy.conflict(e, addr); c != nil {
			sharing = conditionf(SharingConflict, "%s. Both keep it; mend that, or move this Service with the annotation %s=%s", c, v1alpha1.AnnotationRelease, addr)
		}
		if c := a.policy.violation(e, addr); c != nil {
			violation = conditionf(BreaksPolicy, "keeps %s, which it would not get today: %s", addr, c)
		}
		if key, found := a.Claimant(addr); found {
			claim = conditionf(ExternalIPConflict, "keeps %s, but Service %s has it in spec.externalIPs, and may be getting its traffic; remove it there", addr, key)
		}
	}
	if c := both(cmp.Or(orphan, sharing, unmet, e.leaseCondition(), violation), claim); c != nil {
		o.Reason, o.Message = c.reason, c.String()
		return o
	}
	parts := make([]string, len(o.Addrs))
	for i, assignment := range o.Record.Assignments {
		parts[i] = fmt.Sprintf("%s from pool %s", assignment.Addr, config.Quote(assignment.Pool))
	}
	if o.Message = strings.Join(parts, " and "); len(e.retiring) > 0 {
		o.Message += fmt.Sprintf(". It keeps %s while the earlier prefix is valid", iprange.Join(e.retiring, " and "))
	}
	return o
}

// wait makes e wait for any event that could give it what it lacks.
func (a *Allocator) wait(e *entry) {
	a.scheduler.waiters.ReplaceOrInsert(e)
	for _, addr := range slices.Concat(e.Request.Addrs, e.Remembered(), a.policy.claims[e.Key]) {
		a.scheduler.waitFor(e, event{addr: addr})
	}
	for _, r := range a.policy.model.ReservedFor(e.Key) {
		a.scheduler.waitFor(e, event{addr: r.Addr})
	}
	if e.Sharing.Key != "" && len(e.Request.Addrs) == 0 {
		a.scheduler.waitFor(e, event{sharingKey: e.Sharing.Key})
	}
}

// recountQuotas reconsiders the Services of each namespace that has crossed a quota, either way.
func (a *Allocator) recountQuotas() {
	for ns := range a.ledger.recount {
		if ns.recount() {
			a.scheduler.enqueueSet(ns.entries)
		}
	}
	clear(a.ledger.recount)
}

func (e *entry) hasForeign() bool { return len(e.foreign) > 0 || e.Hostname }

// satisfyAnew is satisfy, after which e waits only for a lease that it has just requested and still lacks.
func (a *Allocator) satisfyAnew(e *entry) *condition {
	before := e.awaitedLease
	e.asksForLease = false
	unmet := a.satisfy(e)
	if unmet == nil || !e.asksForLease || e.awaitedLease == e.heldLease() {
		e.awaitedLease = nil
	}
	a.leaseChanged(e, before)
	return unmet
}

// satisfy gives e what it asks for and lacks, or leaves it as it is and says why.
func (a *Allocator) satisfy(e *entry) *condition {
	switch {
	case e.hasForeign() && len(e.addrs) > 0:
		return nil
	case len(e.foreign) > 0:
		return conditionf(ForeignAddress, "%s in the status is not Berth's, and is left alone", iprange.Join(e.foreign, " and "))
	case e.Hostname:
		return conditionf(ForeignAddress, "a host name in the status is not Berth's, and is left alone")
	case e.Request.Invalid != "":
		return conditionf(InvalidRequest, "%s", e.Request.Invalid)
	case len(e.Families) == 0:
		return conditionf(InvalidRequest, "the Service has no cluster IP, so its address family is unknown")
	}

	t, r := a.newTrial(e)
	if r != nil {
		return r
	}
	if len(e.Request.Addrs) > 0 {
		r = t.pickRequested()
	} else {
		r = t.pickAny()
	}
	if r == nil || t.acceptsOneFamily() {
		if wait := t.commit(); wait != nil {
			return wait
		}
	}
	switch {
	case r == nil:
		return t.leftRequestedPool()
	case e.AnyFamily && len(e.Request.Addrs) == 0 && len(e.addrs) == 1 && !t.wanted[iprange.FamilyOf(e.addrs[0])]:
		return conditionf(PartlyAllocated, "one family is missing: %s", r)
	}
	return r
}

// restore gives a Service with no address the ones that it had, if it can have them.
func (a *Allocator) restore(e *entry) {
	if !e.ns.known || len(e.addrs) > 0 || len(e.Remembered()) == 0 || e.hasForeign() || e.Request.Invalid != "" {
		return
	}
	t, r := a.newTrial(e)
	if r != nil {
		return
	}
	if len(e.Request.Addrs) > 0 {
		if len(iprange.Except(e.Request.Addrs, e.Remembered())) < len(e.Request.Addrs) && t.pickRequested() == nil {
			t.commit()
		}
		return
	}
	t.pickReserved()
	t.pickRemembered(t.open()...)
	if len(t.missing()) == 0 || e.AnyFamily {
		t.commit()
	}
}

// leftRequestedPool describes an address that has passed from the requested pool to another, and is no orphan there.
func (t *trial) leftRequestedPool() *condition {
	for _, addr := range t.addrs {
		if p := t.policy.admittingPool(t.entry, addr); t.requested != nil && p != nil && p != t.requested {
			return conditionf(AddressNotInPool, "%s is in pool %s, not in the requested pool %s; change the request, or move the Service with the annotation %s=%[1]s",
				addr, config.Quote(p.Name), config.Quote(t.requested.Name), v1alpha1.AnnotationRelease)
		}
	}
	return nil
}
