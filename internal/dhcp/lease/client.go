package lease

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// client runs one lease.
type client struct {
	*env
	mac  neighbor.MAC
	spec Spec

	// known is the newest evidence, from the wire or from the store.
	known Record
	// publishAt is when this node stores it, if no other has. expired says that it has merely run out.
	publishAt time.Time
	expired   bool
	// surelyEndsAt is a whole Duration after this node read the Record. It is zero if the node has heard the server itself.
	surelyEndsAt time.Time
	// link is where this node last heard the server grant the address.
	link string
	// answered says that a server has answered since this node last said that none does.
	answered bool
	// outrun is the lease that this node counted on when it last heard another node seek one.
	outrun Record
	// released says that this node has released a lease of an earlier object. That may have hit this one's.
	released bool
	// askedLast says that the last request which this node knows of is its own.
	askedLast bool

	attempt
	// declineAt is when this node declines the address, and releaseAt when it releases the lease given up.
	declineAt, releaseAt time.Time
	givenUp              Record
}

// attempt is the work for the next answer. New evidence starts another.
type attempt struct {
	// beginsAt is when the first broadcast is due.
	beginsAt time.Time
	// rounds paces the broadcasts by link. A node on one segment cannot speak for another.
	rounds map[string]*round
	// questions is the latest messages of any node that await an answer.
	questions []question
	// offer is the one that is being requested, or nil.
	offer *offer
	// refuser is the last server that has refused its own offer, and refusal what was said of that.
	refuser netip.Addr
	refusal string
	// renewAt is when the holder sends its next request, and renewals counts those.
	renewAt  time.Time
	renewals int
	// unplugged says that the last step did not find the address's link.
	unplugged bool
}

func newClient(e *env, mac neighbor.MAC) *client {
	c := &client{env: e, mac: mac, released: !e.releases[mac].IsZero()}
	delete(e.releases, mac)
	c.adopt(Record{})
	return c
}

func (s *Spec) abandoned() bool { return s.Object == "" && !s.InUse }

func (c *client) set(spec Spec) {
	old, wasStale := c.spec, c.stale()
	c.spec = spec
	first, replaced := old.Allows == nil, old.Object != spec.Object && spec.Object != ""
	switch {
	case spec.abandoned() && !old.abandoned():
		c.givenUp, c.releaseAt = c.toRelease(&old.Stored), c.now.Add(min(spec.Turn, releaseTurns*turnGap))
		c.outrun = Record{}
		c.adopt(Record{})
	case replaced && !spec.InUse:
		// A node that has seen the time between the two objects may have released the lease.
		c.adopt(Record{})
	}
	if spec.Object != "" && (spec.Object != old.Object || spec.Stored != old.Stored) {
		c.merge(spec.Stored)
	}
	// A client that starts verifies its lease (RFC 2131, section 3.2), since the server may have lost power
	// too. One node is enough, or a rollout would renew each lease once for each node.
	if replaced && (!first || spec.Turn == 0) || c.released {
		c.doubt()
	}
	if !wasStale && c.stale() {
		c.publishInTurn()
	}
}

// toRelease returns the lease that the server may have for an object that is gone.
func (c *client) toRelease(stored *Record) Record {
	switch o := c.offer; {
	case o != nil && o.tries > 0 && c.askedLast:
		// The server may have granted this node's request, although no answer has come yet.
		return Record{State: v1alpha1.LeaseBound, Addr: o.addr, Server: o.server, ServerMAC: o.serverMAC}
	case c.outrun.Addr.IsValid() && !stored.supersedes(&c.outrun):
		// If the object does not explain why another node has sought a lease, that lease may be the next object's.
		return Record{}
	}
	return c.known
}

// doubt asks the server now, and not at T1.
func (c *client) doubt() {
	if c.known.State.HasAddress() {
		c.beginsAt, c.renewAt, c.released = c.now, c.now, false
	}
}

// merge takes in a stored Record.
func (c *client) merge(stored Record) {
	known := &c.known
	switch same := stored.sameTransaction(known); {
	case same && (stored.State == known.State || stored.State == v1alpha1.LeaseOverdue && known.State == v1alpha1.LeaseBound):
		// This node's own times are better, since they need no agreement of clocks.
		known.State, known.Message, known.AnsweredAt, c.expired = stored.State, stored.Message, stored.AnsweredAt, false
	case same && stored.State == v1alpha1.LeaseSeeking && known.State == "":
		*known = stored // The search goes on at its pace.
	case stored.supersedes(known):
		c.adopt(stored.notAfter(c.now))
		c.surelyEndsAt = c.now.Add(stored.Duration)
	}
}

// surely returns when one of the lease's times has passed, as far as this node may say so to others. The times
// may be by another node's clock. On the address's link, the server corrects a node that is early. Elsewhere, the
// node counts from when it read the Record.
func (c *client) surely(t time.Time) time.Time {
	if _, onLink := c.linkOf(&c.known); onLink || c.surelyEndsAt.IsZero() {
		return t
	}
	return c.surelyEndsAt.Add(t.Sub(c.known.EndsAt))
}

// adopt replaces the evidence, and plans the next attempt.
func (c *client) adopt(r Record) {
	if r.Addr != c.known.Addr {
		c.link = ""
	}
	c.known, c.expired, c.declineAt = r, false, time.Time{}
	c.attempt = attempt{beginsAt: c.now, rounds: map[string]*round{}, renewAt: r.RenewAt}
	switch {
	case r.State.HasAddress() && r.EndsAt.IsZero():
		c.beginsAt = time.Time{}
	case r.State.HasAddress():
		c.beginsAt = r.RenewAt.Add(min(verifyAfter, r.RebindAt.Sub(r.RenewAt)/2))
	case r.Declines > 0:
		c.beginsAt = earlier(r.AnsweredAt, c.now).Add(doubled(firstDeclinePause, lastDeclinePause, r.Declines))
	}
}

// learn adopts what the wire has shown, in a transaction of this node's or of another's.
func (c *client) learn(r Record, xid uint32, own bool) {
	r.XID, r.AnsweredAt = xid, c.now.Truncate(time.Microsecond)
	if !r.AnsweredAt.After(c.known.AnsweredAt) {
		r.AnsweredAt = c.known.AnsweredAt.Add(time.Microsecond)
	}
	c.adopt(r)
	c.surelyEndsAt = time.Time{}
	c.publish(own)
}

// publish has the node that has asked store the news at once.
func (c *client) publish(own bool) {
	if c.publishInTurn(); own && !c.expired {
		c.publishAt = c.now
	}
}

func (c *client) publishInTurn() {
	if c.publishAt = c.now.Add(turnGap + c.spec.Turn); c.expired {
		c.publishAt = later(c.now, c.surely(c.known.EndsAt)).Add(expiryGrace + c.spec.Turn)
	}
}

// stale reports whether the stored Record lacks something that this node knows.
func (c *client) stale() bool {
	known, stored := &c.known, &c.spec.Stored
	reworded := known.sameTransaction(stored) && known.State == stored.State && known.Message != stored.Message
	return c.spec.Object != "" && (known.supersedes(stored) || reworded)
}

func (c *client) mustDecline() bool {
	return c.known.State.HasAddress() && c.known.Addr == c.spec.Decline
}

func (c *client) report(now time.Time) Report {
	r := Report{Record: c.known}
	if c.known.validAt(now) && !c.mustDecline() {
		r.Usable = c.known.Addr
	}
	r.Publish = c.stale() && !now.Before(c.publishAt) && r.Usable.IsValid() == r.State.HasAddress()
	return r
}

func (c *client) step() {
	if c.known.State.HasAddress() && !c.known.EndsAt.IsZero() && c.due(c.known.EndsAt) {
		c.expire()
	}
	if c.mustDecline() {
		c.decline()
	}
	switch {
	case !c.known.State.HasAddress():
		c.seek()
	case !c.mustDecline():
		c.keep()
	}
	if !c.stale() {
		return
	}
	if c.expired {
		// While the store is away, nobody can tell this node of a renewal, so that time does not count.
		if c.due(c.now.Add(turnGap)); !c.connected {
			c.publishInTurn()
		}
	}
	c.due(c.publishAt)
}

func (c *client) expire() {
	r := c.known
	r.State, r.Declines = v1alpha1.LeaseEnded, 0
	r.Message = fmt.Sprintf("the lease of %s ran out at %s, since the DHCP server %s did not renew it", r.Addr, timeText(r.EndsAt), r.Server)
	c.adopt(r)
	c.expired, c.answered = true, false
	c.publishInTurn()
}

// allowedLinks returns those that this node may ask on, the likeliest first.
func (c *client) allowedLinks() []Link {
	return slices.DeleteFunc(slices.Clone(c.links), func(l Link) bool { return !c.spec.Allows(l.Name) })
}

// linkOf returns the link of a Record's address, if that is known and has carrier.
func (c *client) linkOf(r *Record) (link Link, found bool) {
	links := c.allowedLinks()
	for _, fits := range []func(Link) bool{
		func(l Link) bool { return l.onSubnet(r.Addr) },
		func(l Link) bool { return l.Name == c.link },
	} {
		if i := slices.IndexFunc(links, fits); i >= 0 {
			return links[i], true
		}
	}
	return link, false
}

// linksTo returns that link, or else all allowed ones.
func (c *client) linksTo(r *Record) []Link {
	if link, found := c.linkOf(r); found {
		return []Link{link}
	}
	return c.allowedLinks()
}

func (l *Link) onSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(l.Subnets, func(p netip.Prefix) bool { return p.Contains(addr) && !p.IsSingleIP() })
}

// send completes a message and sends it. It is a broadcast, in a new transaction, unless it says otherwise.
func (c *client) send(link Link, m wire.Message) {
	m.Client, m.Source = c.mac, link.MAC
	if !m.Destination.IsUnicast() {
		m.Destination = neighbor.Broadcast
	}
	if m.XID == 0 {
		m.XID = c.random()
	}
	if m.Type == wire.Discover || m.Type == wire.Request {
		m.HostName = c.spec.HostName
	}
	c.out = append(c.out, Packet{link.Name, m})
	c.note(link.Name, m, true)
}
