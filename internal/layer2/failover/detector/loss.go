package detector

import (
	"slices"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/layer2/failover/protocol"
)

// A link that loses frames makes sound peers look dead. A node that keeps missing one peer
// learns nothing from that. If it keeps missing all its neighbours, the fault may be its own.
// It then probes for longer, and tests its link (linktest.go).

const (
	// lossMemory is how many heartbeats it takes for one loss to be forgotten.
	lossMemory = 60
	// lossyLevel is the number of losses, towards one peer, that brings on a test of the link.
	lossyLevel = 4
	// maxPatience bounds the length of a probe cycle, as a multiple of its usual length.
	maxPatience = 10
)

// loss counts the times that a port went unanswered although it was alive.
type loss struct {
	// clearAt is when they will all have been forgotten.
	clearAt protocol.Time
	// answers counts the replies of its speaker and its kernel.
	answers int
}

// control is another neighbour, which is asked in each round of a probe cycle. It shows
// loss that has only just begun.
type control struct {
	neighbour *Port
	// expected is what its count of answers should come to.
	expected int
}

// measures reports whether a port can show how well the link to another port works.
func (p *Port) measures(other *Port) bool {
	return p.via == other.via && p.peer != other.peer && p.alive() && p.framed && !p.admitsFault()
}

func (d *Detector) askControl(port *Port, c *probeCycle) {
	if i := slices.IndexFunc(d.watched, func(other *Port) bool { return other.measures(port) }); c.neighbour == nil && !c.alarmed && i >= 0 {
		c.control = control{d.watched[i], d.watched[i].answers}
	}
	switch n := c.neighbour; {
	case n == nil:
	case n.state == up:
		c.expected++
		d.ping(n)
	case d.sender.Rate() == 0 && d.probe(n, !n.targets[iprange.IPv6].IsValid()):
		c.expected++
	}
}

func (d *Detector) lossLevel(port *Port) int {
	unit := lossMemory * d.heartbeat(port)
	return int((max(0, port.clearAt-d.Now) + unit - 1) / unit)
}

// admitsFault reports whether a port's own speaker says that its link does not work.
func (p *Port) admitsFault() bool {
	i := p.peer.description.link(p.id)
	return i >= 0 && eligibility.LinkState(p.peer.description.Links[i].State) != eligibility.LinkUp
}

// noteLoss counts a loss if a port that was missed turns out to be alive.
func (d *Detector) noteLoss(port *Port, state portState) {
	unit := lossMemory * d.heartbeat(port)
	missed := port.cycle != nil && port.cycle.lost && port.alive() || port.state == down && d.Now < port.since+unit
	if !missed || state != up && state != kernelUp || !port.framed || !port.probeable() {
		return
	}
	port.clearAt = min(max(port.clearAt, d.Now)+unit, d.Now+(lossyLevel+2)*unit)
	if d.lossLevel(port) >= lossyLevel && (!port.admitsFault() || port.via.lossyUntil != 0) {
		d.testLink(port.via)
	}
}

func (c control) missed() int { return max(0, c.expected-c.neighbour.answers) }

// sure reports whether a port has missed enough probes. It gets more than usual if this node's own
// link may be losing them. The best of the other neighbours is the measure, or else the port's own past.
func (d *Detector) sure(port *Port, c *probeCycle) bool {
	// Even an isolated node succeeds a holder that it takes for dead, if no other node can.
	if d.showsLoss(port.via) {
		if c.lost && !port.admitsFault() {
			d.testLink(port.via) // Otherwise the verdict could lapse while the loss lasts.
		}
		return c.round > maxPatience*d.Settings.Probes
	}
	level, measured := d.lossLevel(port), false
	if port.admitsFault() {
		level = 0
	}
	for _, other := range d.watched {
		if other.measures(port) && (!measured || d.lossLevel(other) < level) {
			level, measured = d.lossLevel(other), true
		}
	}
	n, needed := c.neighbour, max(1, level)*d.Settings.Probes
	if n == nil || !n.measures(port) {
		return c.round > needed
	}
	heard := n.heardAt >= c.startedAt || n.repliedSince(c.startedAt)
	switch {
	case c.round > maxPatience*d.Settings.Probes:
		return true
	case heard || level > 0:
		more := 3 * max(0, c.missed()-max(1, d.Settings.Probes/5))
		if more > d.Settings.Probes {
			d.testLink(port.via)
		}
		return c.round > needed+more
	case c.round < 3:
		return false
	}
	d.testLink(port.via)
	d.startProbing(n, 1) // It may have died too. Its own cycle will show that.
	return c.round > needed && n.cycle.round > d.Settings.Probes && !port.via.test.running
}
