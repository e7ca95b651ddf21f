package lease

import (
	"fmt"
	"maps"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// keep extends a lease.
func (c *client) keep() {
	known, links := &c.known, c.linksTo(&c.known)
	// A link that comes back may lead to a router that has restarted and lost its leases (RFC 2131, section 3.7).
	_, plugged := c.linkOf(known)
	if plugged && c.unplugged {
		c.doubt()
	}
	c.unplugged = !plugged
	if c.spec.Held == known.Addr && !c.renewAt.IsZero() && len(links) > 0 && c.due(c.renewAt) {
		c.renew(links)
		c.due(c.renewAt)
	}
	if c.beginsAt.IsZero() || !c.due(c.beginsAt) {
		return
	}
	// This is the request of a client that has restarted (RFC 2131, section 3.2). Any node can hear its reply.
	silent, own := c.broadcast(links, 0, wire.Message{Type: wire.Request, Requested: known.Addr})
	if silent && known.State == v1alpha1.LeaseBound && !known.EndsAt.IsZero() && c.due(c.surely(known.RenewAt).Add(overdueAfter)) {
		known.State = v1alpha1.LeaseOverdue
		known.Message = fmt.Sprintf("the DHCP server %s does not answer; the lease of %s ends at %s", known.Server, known.Addr, timeText(known.EndsAt))
		c.publish(own)
	}
}

// renew sends the holder's request: to the server until T2, and then to all (RFC 2131, section 4.4.5).
func (c *client) renew(links []Link) {
	known := &c.known
	m, limit := wire.Message{Type: wire.Request, Current: known.Addr, Elapsed: max(0, c.now.Sub(known.RenewAt))}, known.EndsAt
	if limit.IsZero() || c.now.Before(known.RebindAt) {
		m.Server, m.Destination, limit = known.Server, known.ServerMAC, known.RebindAt
	}
	for _, link := range links {
		c.send(link, m)
	}
	pause := max(limit.Sub(c.now)/2, minRenewRetry)
	if c.renewals++; c.renewals == 1 {
		pause = firstRetry
	}
	c.renewAt = earlier(c.now.Add(pause), limit) // That is zero for a lease with no end.
}

// decline gives back an address that is in use (RFC 2131, section 3.1).
func (c *client) decline() {
	if c.declineAt.IsZero() {
		c.declineAt = c.now.Add(c.spec.Turn)
	}
	if !c.due(c.declineAt) {
		return
	}
	m := wire.Message{Type: wire.Decline, XID: c.random(), Requested: c.known.Addr, Server: c.known.Server, Text: "address in use"}
	for _, link := range c.linksTo(&c.known) {
		c.send(link, m)
	}
}

// release reports whether this node has done its part in giving up the lease (RFC 2131, section 4.4.6). The node
// that asked last always has a part: if its view of the store lagged, it may have asked after the others' releases.
func (c *client) release() (done bool) {
	r := &c.givenUp
	if !r.validAt(c.now) || c.spec.Turn >= releaseTurns*turnGap && !c.askedLast {
		return true
	}
	if !c.due(c.releaseAt) {
		return false
	}
	maps.DeleteFunc(c.releases, func(_ neighbor.MAC, at time.Time) bool { return c.now.Sub(at) > releaseMemory })
	c.releases[c.mac] = c.now
	for _, link := range c.linksTo(r) {
		c.send(link, wire.Message{Type: wire.Release, Current: r.Addr, Server: r.Server, Destination: r.ServerMAC})
	}
	return true
}
