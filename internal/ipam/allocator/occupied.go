package allocator

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

// A pool may cover addresses that other hosts have. Speakers ask on the link only for a Service's
// address, so the allocator learns of one by giving it out. It then passes over that address.

const (
	// MaxOccupied is how many addresses are remembered. While there are so many, no further one is
	// passed over: to forget the oldest instead would let a Service walk a large pool for ever.
	MaxOccupied = 1024
	// maxPerHost keeps one host from using up MaxOccupied.
	maxPerHost = 256
	// A host with more than hostBurst addresses may answer for the whole pool, so only one more
	// of them is passed over in each hostPace.
	hostBurst, hostPace = 32, 10 * time.Second

	// An address rests for firstRest before it is tried again. Each try shows it in a Service's
	// status for a moment, so the rest doubles with each one, up to about an hour.
	firstRest, maxDoublings = 30 * time.Second, 7
	// forgetAfter is when it counts as an ordinary freed address again.
	forgetAfter = 24 * time.Hour
)

// Occupied is an address that has been passed over. Its JSON form is a storage format.
type Occupied struct {
	inventory.Occupant
	// Seen is when it was last passed over, and Retries is how often it was before that.
	Seen    time.Time `json:"seen"`
	Retries uint8     `json:"retries,omitempty"`
}

func (o Occupied) restEnd() time.Time { return o.Seen.Add(firstRest << min(o.Retries, maxDoublings)) }

// occupancy is what is known of other hosts' addresses.
type occupancy struct {
	withheld map[netip.Addr]inventory.Occupant // as the speakers report now
	passed   map[netip.Addr]Occupied
	rested   set[netip.Addr] // those of passed that may be tried again
	leaving  set[departure]  // until the Service's status has been seen without the address
	// byPool indexes passed. It is nil while it is out of date.
	byPool map[vacancy]*occupiedInPool
	next   time.Time // when reviewOccupied has work, or zero
}

// departure is a Service and an address that it has passed over.
type departure struct {
	entry *entry
	addr  netip.Addr
}

type occupiedInPool struct {
	count  int
	rested []netip.Addr // longest unseen first
}

// occupant returns the host that has an address, or had it when it was last tried.
func (o *occupancy) occupant(addr netip.Addr) (inventory.Occupant, bool) {
	if host, withheld := o.withheld[addr]; withheld {
		return host, true
	}
	known, passed := o.passed[addr]
	return known.Occupant, passed
}

// retryable reports whether an address that was passed over may be given out again.
func (o *occupancy) retryable(addr netip.Addr) bool {
	_, rested := o.rested[addr]
	_, withheld := o.withheld[addr]
	return rested && !withheld
}

// SetWithheld reports all the addresses that speakers withhold now.
func (a *Allocator) SetWithheld(list []inventory.Occupant) {
	o := &a.policy.occupancy
	before := o.withheld
	o.withheld = make(map[netip.Addr]inventory.Occupant, len(list))
	for _, host := range list {
		if o.withheld[host.Addr] = host; before[host.Addr] != host {
			a.scheduler.enqueue(a.ledger.holders(host.Addr)...)
		}
	}
	for addr := range before {
		if _, still := o.withheld[addr]; !still {
			a.unblocked(addr)
		}
	}
}

// Confirm reports that one of a Service's addresses works, so that it is never passed over once a probation
// has ended, or by a later Allocator. The Outcome changes at once, so that the write which says that
// it is announced stores that too.
func (a *Allocator) Confirm(key service.Key, addr netip.Addr, probation time.Duration) {
	e := a.ledger.entries[key]
	if e == nil || e.outcome == nil || !slices.Equal(e.outcome.Addrs, e.addrs) || !slices.Contains(e.addrs, addr) {
		return
	}
	if b := e.binding(addr); b.tentative {
		b.tentative, b.firmAt = false, uint32(a.now.Add(probation).Unix())
	}
	a.updateRecord(e)
	confirmed := *e.outcome
	confirmed.Record, e.outcome = e.record, &confirmed
	if o := &a.policy.occupancy; o.passed[addr].Addr.IsValid() {
		a.forgetOccupied(addr)
		o.next = a.now
	}
}

// firm reports whether an address has worked, and its probation is over.
func (b *binding) firm(now time.Time) bool { return !b.tentative && now.Unix() >= int64(b.firmAt) }

// GaveUp reports whether a Service has just passed over an address that its status may still show.
func (a *Allocator) GaveUp(key service.Key, addr netip.Addr) bool {
	_, leaving := a.policy.occupancy.leaving[departure{a.ledger.entries[key], addr}]
	return leaving
}

// passOver reports whether e is to give up an address because another host has it. If so,
// it remembers the address.
func (a *Allocator) passOver(e *entry, addr netip.Addr) bool {
	o := &a.policy.occupancy
	host, withheld := o.withheld[addr]
	// An address that has worked for one sharer may be known to the clients of all.
	if !withheld || a.policy.names(e, addr) || slices.ContainsFunc(a.ledger.holders(addr), func(h *entry) bool { return h.binding(addr).firm(a.now) }) {
		return false
	}
	known, again := o.passed[addr]
	if _, rested := o.rested[addr]; again && !rested {
		o.leaving.add(departure{e, addr})
		return true // A sharer has just left it, or the last leader had no time to write.
	}
	n, latest := o.ofHost(host)
	if !again && (len(o.passed) >= MaxOccupied || n >= maxPerHost) {
		return false
	}
	if due := latest.Add(hostPace); n >= hostBurst && a.now.Before(due) {
		o.next = earliest(o.next, due)
		return false
	}

	known.Occupant, known.Seen = host, a.now.UTC().Truncate(time.Second)
	if again {
		known.Retries = min(known.Retries, maxDoublings-1) + 1
	} else {
		a.scheduler.wakeAll() // Their messages count the addresses.
	}
	o.passed[addr], o.byPool, o.next = known, nil, earliest(o.next, known.restEnd())
	delete(o.rested, addr)
	o.leaving.add(departure{e, addr})
	a.ledger.revision.Occupied++
	return true
}

// ofHost counts a host's addresses that have been passed over, and says when the last one was.
func (o *occupancy) ofHost(host inventory.Occupant) (n int, latest time.Time) {
	for _, known := range o.passed {
		if known.SameHost(host) {
			if n++; known.Seen.After(latest) {
				latest = known.Seen
			}
		}
	}
	return n, latest
}

func (a *Allocator) forgetOccupied(addr netip.Addr) {
	o := &a.policy.occupancy
	delete(o.passed, addr)
	delete(o.rested, addr)
	o.byPool = nil
	a.ledger.revision.Occupied++
	a.unblocked(addr)
	a.scheduler.wakeAll()
}

// occupiedDeadline returns when reviewOccupied has work, or the zero time.
func (a *Allocator) occupiedDeadline() time.Time {
	if a.settings.Forecast {
		return time.Time{}
	}
	return a.policy.occupancy.next
}

// reviewOccupied ends the rests that are over, and reconsiders the Services that a limit has held back.
func (a *Allocator) reviewOccupied() {
	if due := a.occupiedDeadline(); a.loaded && (due.IsZero() || a.now.Before(due)) {
		return
	}
	o := &a.policy.occupancy
	o.next, o.byPool = time.Time{}, nil
	movers := sync.OnceValue(a.poolsAwaitedByMovers)
	for addr, known := range o.passed {
		if known.Seen.After(a.now) { // The last leader's clock was ahead.
			known.Seen = a.now.UTC().Truncate(time.Second)
			o.passed[addr] = known
		}
		next := known.Seen.Add(forgetAfter)
		if !a.now.Before(next) && movers()[a.poolOf(addr)] {
			next = a.now.Add(time.Hour) // A Service would give up a working address for it.
		}
		switch _, rested := o.rested[addr]; {
		case !a.now.Before(next):
			a.forgetOccupied(addr)
			continue
		case a.now.Before(known.restEnd()):
			next = known.restEnd()
		case !rested:
			o.rested.add(addr)
			a.unblocked(addr)
		}
		o.next = earliest(o.next, next)
	}
	for addr := range o.withheld {
		a.scheduler.enqueue(a.ledger.holders(addr)...)
	}
}

// occupiedIn returns what has been passed over in one family of a pool.
func (a *Allocator) occupiedIn(p *pool, f iprange.Family) occupiedInPool {
	o := &a.policy.occupancy
	if o.byPool == nil {
		o.byPool = map[vacancy]*occupiedInPool{}
		for _, known := range a.Occupied() {
			key := vacancy{a.poolOf(known.Addr), iprange.FamilyOf(known.Addr)}
			in := cmp.Or(o.byPool[key], &occupiedInPool{})
			if _, rested := o.rested[known.Addr]; rested {
				in.rested = append(in.rested, known.Addr)
			}
			in.count++
			o.byPool[key] = in
		}
	}
	return *cmp.Or(o.byPool[vacancy{p, f}], &occupiedInPool{})
}

// nextRetry returns an address of a pool that is worth trying again, if there is one.
func (a *Allocator) nextRetry(p *pool, f iprange.Family) netip.Addr {
	for _, addr := range a.occupiedIn(p, f).rested {
		if s := a.ledger.slots[addr]; (s == nil || s.freedAt != 0) && a.policy.occupancy.retryable(addr) && !a.policy.setAside(addr) {
			return addr
		}
	}
	return netip.Addr{}
}

// Occupant returns the host that has an address, or had it when it was last tried.
func (a *Allocator) Occupant(addr netip.Addr) (inventory.Occupant, bool) {
	return a.policy.occupancy.occupant(addr)
}

// Occupied returns the addresses that have been passed over, longest unseen first.
func (a *Allocator) Occupied() []Occupied {
	return slices.SortedFunc(maps.Values(a.policy.occupancy.passed), func(x, y Occupied) int {
		return cmp.Or(x.Seen.Compare(y.Seen), x.Addr.Compare(y.Addr))
	})
}

// SetOccupied takes what an earlier Allocator's Occupied returned. Call it before the first Settle.
func (a *Allocator) SetOccupied(list []Occupied) {
	for _, known := range list[:min(len(list), MaxOccupied)] {
		a.policy.occupancy.passed[known.Addr] = known
	}
}

// FormatOccupied writes a line of JSON for each. That is a storage format.
func FormatOccupied(list []Occupied) string {
	var text strings.Builder
	for _, known := range list {
		line, _ := json.Marshal(known) // Every field has a JSON form.
		text.Write(append(line, '\n'))
	}
	return text.String()
}

// ParseOccupied is the inverse of FormatOccupied. It skips the lines that it cannot read.
func ParseOccupied(text string) (list []Occupied) {
	for line := range strings.Lines(text) {
		var known Occupied
		if json.Unmarshal([]byte(line), &known) == nil && known.Addr.IsValid() {
			list = append(list, known)
		}
	}
	return list
}
