package lease

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// offer is a server's offer that some node is to request (RFC 2131, section 4.4.1).
type offer struct {
	addr, server netip.Addr
	// serverMAC is zero if this node has only overheard another's request.
	serverMAC neighbor.MAC
	link      string
	xid       uint32
	// elapsed is that of the discovery, which the request must repeat.
	elapsed time.Duration
	round
}

// wanted returns the address to ask for.
func (c *client) wanted() netip.Addr {
	addr := cmp.Or(c.known.Addr, c.spec.Wanted, c.givenUp.Addr)
	if addr == c.spec.Decline || c.known.Declines > 0 {
		return netip.Addr{}
	}
	return addr
}

// seek works towards an address.
func (c *client) seek() {
	links := c.allowedLinks()
	if c.offer != nil && c.request(links) {
		return
	}
	c.offer = nil
	wanted := c.wanted()
	if i := slices.IndexFunc(links, func(l Link) bool { return l.onSubnet(wanted) }); i > 0 {
		links[0], links[i] = links[i], links[0]
	}
	// A node that has never heard a server does not contradict one that has.
	if silent, own := c.broadcast(links, otherLinksAfter, wire.Message{Type: wire.Discover, Requested: wanted}); silent && (c.known.State == "" || c.answered) {
		c.answered, c.refusal = false, ""
		var names []string
		for _, l := range links {
			names = append(names, l.Name)
		}
		c.explain(fmt.Sprintf("no DHCP server has answered on %s of node %s; it may be down, or have no free address", strings.Join(names, ", "), c.node), own)
	}
}

// explain says why there is no address. That is no evidence against a lease that another node knows of.
func (c *client) explain(message string, own bool) {
	c.known.State, c.known.Message = cmp.Or(c.known.State, v1alpha1.LeaseSeeking), message
	if !c.expired {
		c.publish(own)
	}
}

// request asks for the offer, and reports whether that still stands.
func (c *client) request(links []Link) bool {
	o := c.offer
	i := slices.IndexFunc(links, func(l Link) bool { return l.Name == o.link })
	// The node that has begun the transaction goes on with it.
	turn := turnGap + c.spec.Turn
	if o.own {
		turn = 0
	}
	if i < 0 || o.tries >= offerTries && c.due(o.dueAt) {
		return false
	}
	if o.tries < offerTries && c.due(o.dueAt.Add(turn)) {
		c.send(links[i], wire.Message{Type: wire.Request, XID: o.xid, Requested: o.addr, Server: o.server, Elapsed: o.elapsed})
		c.due(o.dueAt)
	}
	return true
}

// consider takes the first offer. One that is second best waits a moment for a better one.
func (c *client) consider(link string, m wire.Message, q *question) {
	wanted := c.wanted()
	flaws := func(addr, server netip.Addr) (n int) {
		if server == c.refuser || addr == c.spec.Decline {
			n += 2
		}
		if wanted.IsValid() && addr != wanted {
			n++
		}
		return n
	}
	o := &offer{addr: m.Granted, server: m.Server, serverMAC: m.Source, link: link, xid: m.XID, elapsed: q.Elapsed, round: round{dueAt: c.now, own: q.own}}
	switch old := c.offer; {
	case old != nil && (old.tries > 0 || flaws(o.addr, o.server) >= flaws(old.addr, old.server)):
		return
	case flaws(o.addr, o.server) == 0:
	case old != nil:
		o.dueAt = old.dueAt
	default:
		o.dueAt = c.now.Add(offerWindow)
	}
	c.offer = o
}

// offerRefused leaves the next discovery to its round, so that a server which always refuses causes no storm.
func (c *client) offerRefused(m wire.Message, q question) {
	c.offer, c.refuser = nil, m.Server
	c.questions = slices.DeleteFunc(c.questions, func(other question) bool { return other.XID == q.XID })
	if message := fmt.Sprintf("the DHCP server %s refuses the address that it offers%s", m.Server, saying(m)); message != c.refusal {
		c.refusal = message
		c.explain(message, q.own)
	}
}

func saying(m wire.Message) string {
	if m.Text == "" {
		return ""
	}
	return fmt.Sprintf(": %q", m.Text)
}
