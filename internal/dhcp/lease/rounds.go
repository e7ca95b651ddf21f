package lease

import (
	"maps"
	"slices"
	"time"

	"berthlb.io/berth/internal/dhcp/wire"
)

// round paces the broadcasts of all nodes on one link.
type round struct {
	// dueAt is when the node with the first turn sends.
	dueAt time.Time
	// unanswered counts those of the tries that have followed the last offer.
	tries, unanswered int
	// silentAt is when the server counts as silent. It is zero before enough unanswered tries.
	silentAt time.Time
	// own says that this node sent the last one.
	own bool
}

// count notes a broadcast of any node.
func (r *round) count(now time.Time, xid uint32, own bool) {
	r.tries++
	r.dueAt, r.own = now.Add(retryAfter(r.tries, xid)), own
	if r.unanswered++; r.unanswered == silentTries {
		r.silentAt = now.Add(firstRetry)
	}
}

// answer notes an offer. The pauses go on growing, since it may come to nothing.
func (r *round) answer() { r.unanswered, r.silentAt = 0, time.Time{} }

func (c *client) roundOn(link string, delay time.Duration) *round {
	if c.rounds[link] == nil {
		// A time in the past would make it every node's turn at once.
		c.rounds[link] = &round{dueAt: later(c.now, c.beginsAt).Add(delay)}
	}
	return c.rounds[link]
}

// broadcast sends a message on each link where it is this node's turn. All but the first link begin after a delay.
// It reports whether the server is silent on all of them, and whether this node was the last to ask on any.
func (c *client) broadcast(links []Link, delay time.Duration, m wire.Message) (silent, own bool) {
	// A link that comes back starts afresh.
	maps.DeleteFunc(c.rounds, func(name string, _ *round) bool {
		return !slices.ContainsFunc(links, func(l Link) bool { return l.Name == name })
	})
	silent, m.Elapsed = len(links) > 0, max(0, c.now.Sub(c.beginsAt))
	for i, link := range links {
		r := c.roundOn(link.Name, delay*time.Duration(min(i, 1)))
		if c.due(r.dueAt.Add(c.spec.Turn)) {
			c.send(link, m)
			c.due(r.dueAt.Add(c.spec.Turn))
		}
		quiet := !r.silentAt.IsZero() && c.due(r.silentAt)
		silent, own = silent && quiet, own || r.own
	}
	return silent, own
}
