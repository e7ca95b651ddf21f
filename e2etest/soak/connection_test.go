//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

const (
	// echoPort is the port of every Service that shares no address.
	echoPort = 80
	// connections is how many are open at a time. With pace, it makes 400 round trips a second.
	connections = 80
	pace        = 200 * time.Millisecond
	// stall is how long a connection may go without an answer. TCP's pauses double, so it outlasts
	// an outage of half as long, such as the 18 s of the router's hold timer.
	stall = 2 * labtest.Patience
)

// connection is one that the observer holds open.
type connection struct {
	*lab.Connection
	service string
	// node is where it ends.
	node *lab.Node
	// excused is set once its node or its Pod has gone.
	excused bool
}

// traffic is the observer's connections, and the count of what became of them.
type traffic struct {
	open []*connection
	// held counts all that were opened, and broken those that broke with an excuse.
	held, broken int
}

func (w *world) excuse(gone func(*connection) bool) {
	for _, c := range w.open {
		c.excused = c.excused || gone(c)
	}
}

// checkUnbroken fails if a connection has broken whose node and Pod are still there.
func (w *world) checkUnbroken() error {
	var errs []error
	for _, c := range w.open {
		if err := c.Err(); err != nil && !c.excused {
			s := w.services[c.service]
			errs = append(errs, fmt.Errorf("a connection to %s (pool %s, local: %v) on %s broke %w", c.service, s.pool.name, s.local, c.node.Name, err))
		}
	}
	return errors.Join(errs...)
}

// tendConnections requires a new round trip of each connection that has no excuse. It then replaces the others.
func (w *world) tendConnections() {
	w.T.Helper()
	trips := map[*connection]int{}
	for _, c := range w.open {
		trips[c] = c.Trips()
	}
	w.Within(stall, "every connection to work", func() error {
		if err := w.checkUnbroken(); err != nil {
			return lab.GiveUp(err)
		}
		for c, before := range trips {
			if !c.excused && c.Trips() == before {
				return fmt.Errorf("the one from %s to %s on %s is stalled", c.Local, c.Remote, c.node.Name)
			}
		}
		return nil
	})
	w.open = slices.DeleteFunc(w.open, func(c *connection) bool {
		if c.excused {
			if c.Err() != nil {
				w.broken++
			}
			c.Abandon()
		}
		return c.excused
	})

	var served []string
	for name, s := range w.services {
		if !s.shared && len(s.addrs) > 0 && len(w.able(s)) > 0 {
			served = append(served, name)
		}
	}
	for len(w.open) < connections && len(served) > 0 {
		// How many have gone depends on the machine, so these choices must not draw on the seed.
		name := served[rand.N(len(served))]
		w.Eventually("a new connection to "+name, func() error { return w.connect(name) })
	}
}

// connect opens a connection, which must end on a node that takes new ones.
func (w *world) connect(name string) error {
	s, from := w.services[name], w.client
	if s.pool.bgp && (!s.pool.layer2 || rand.N(2) == 0) {
		from = w.farClient
	}
	ctx, cancel := context.WithTimeout(w.T.Context(), 2*time.Second)
	defer cancel()
	conn, err := from.Hold(ctx, netip.AddrPortFrom(s.addrs[rand.N(len(s.addrs))], echoPort), pace, stall)
	if err != nil {
		return err
	}
	c := &connection{Connection: conn, service: name}
	if err := lab.Eventually(ctx, stall, func() error { return w.locate(c) }); err != nil || !slices.Contains(w.able(s), c.node) {
		c.Abandon()
		return errors.Join(err, fmt.Errorf("the one to %s has not reached a node that takes new ones", c.Remote))
	}
	w.open = append(w.open, c)
	w.held++
	return nil
}

// locate finds the node that has the other end.
func (w *world) locate(c *connection) error {
	for _, n := range w.nodes {
		sockets, err := n.Sockets()
		if err != nil {
			return err
		}
		if slices.Contains(sockets, lab.Socket{Local: c.Remote, Remote: c.Local}) {
			c.node = n
			return nil
		}
	}
	return errors.New("no node has it")
}
