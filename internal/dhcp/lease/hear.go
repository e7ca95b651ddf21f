package lease

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
)

const (
	// maxQuestions is enough for a slow server's answer to one link, while the client asks on all others.
	maxQuestions = 32
	// questionLifetime is how long an answer may take.
	questionLifetime = 30 * time.Second
)

// question is a discovery or a request, of this node's own or overheard.
type question struct {
	wire.Message
	at  time.Time
	own bool
}

// selects reports whether the question requests an offer.
func (q *question) selects() bool {
	return q.Type == wire.Request && q.Server.IsValid() && !q.Current.IsValid()
}

func (q *question) addr() netip.Addr { return cmp.Or(q.Current, q.Requested) }

// note takes in a message that this node has sent, or has overheard.
func (c *client) note(link string, m wire.Message, own bool) {
	q, bound := question{m, c.now, own}, c.known.State.HasAddress()
	if m.Type == wire.Discover || m.Type == wire.Request {
		c.questions = append(c.questions[max(0, len(c.questions)-maxQuestions+1):], q)
	}
	if m.Type == wire.Request {
		c.askedLast = own
	}
	if m.Type == wire.Discover && bound {
		c.outrun = c.known
	}
	switch {
	case c.spec.abandoned():
		// Another node has seen the object come back, and a late release would end its new lease.
		if m.Type == wire.Discover {
			c.givenUp = Record{}
		}
	case m.Type == wire.Decline && c.mustDecline() && m.Requested == c.known.Addr:
		r := c.ended(fmt.Sprintf("%s from the DHCP server %s was declined, since it is in use", c.known.Addr, c.known.Server))
		r.Declines = c.known.Declines + 1
		c.learn(r, m.XID, own)
	case m.Type == wire.Discover && !bound, bound && c.takesTurn(&q):
		c.roundOn(link, 0).count(c.now, m.XID, own)
	case q.selects() && !bound:
		if o := c.offer; o == nil || o.xid != m.XID || o.server != m.Server {
			c.offer = &offer{addr: m.Requested, server: m.Server, link: link, xid: m.XID, elapsed: m.Elapsed}
		}
		c.offer.count(c.now, m.XID, own)
	}
}

// takesTurn reports whether a question verifies the address at about the time that this node would.
func (c *client) takesTurn(q *question) bool {
	verifies := q.Type == wire.Request && !q.selects() && q.Requested == c.known.Addr
	return verifies && !c.beginsAt.IsZero() && c.beginsAt.Sub(c.now) <= verifyAfter
}

// questionOf returns what a server's message answers, or nil. Of several tries it returns the
// first, since a lease counts from its request (RFC 2131, section 4.4.1).
func (c *client) questionOf(m wire.Message) *question {
	i := slices.IndexFunc(c.questions, func(q question) bool {
		return q.XID == m.XID && c.now.Sub(q.at) < questionLifetime &&
			(q.Type == wire.Discover) == (m.Type == wire.Offer) && (!q.selects() || q.Server == m.Server)
	})
	if i < 0 {
		return nil
	}
	return &c.questions[i]
}

func (c *client) hearServer(link string, m wire.Message) {
	q, known := c.questionOf(m), &c.known
	if q == nil {
		return
	}
	c.answered = true
	bound, itsServer := known.State.HasAddress(), m.Server == known.Server
	switch {
	case m.Type == wire.Offer:
		if !bound {
			c.roundOn(link, 0).answer()
			c.consider(link, m, q)
		}
	case m.Type == wire.Ack:
		rebinding := !known.EndsAt.IsZero() && !c.now.Before(known.RebindAt)
		if q.selects() || itsServer || m.Granted == q.addr() && (!bound || rebinding && m.Granted == known.Addr) {
			c.granted(link, m, q)
		}
	// Another server may refuse whatever it has not leased.
	case (bound || c.expired) && itsServer && q.addr() == known.Addr:
		c.learn(c.ended(fmt.Sprintf("the DHCP server %s has refused %s%s", m.Server, known.Addr, saying(m))), m.XID, q.own)
	case !bound && q.selects():
		c.offerRefused(m, *q)
	}
}

func (c *client) granted(link string, m wire.Message, q *question) {
	r := Record{State: v1alpha1.LeaseBound, Addr: m.Granted, Server: m.Server, ServerMAC: m.Source, Link: link}
	if r.RenewAt, r.RebindAt, r.EndsAt = times(q.at, m); !r.EndsAt.IsZero() {
		r.Duration = m.Lease
	}
	if q.selects() {
		r.Declines, c.released = c.known.Declines, false
	}
	c.learn(r, m.XID, q.own)
	c.link = link
}

// ended returns the Record of a lease that ends now.
func (c *client) ended(message string) Record {
	known := &c.known
	return Record{State: v1alpha1.LeaseEnded, Message: message, Addr: known.Addr, Server: known.Server, ServerMAC: known.ServerMAC, Link: known.Link}
}
