package detector

import (
	"slices"
	"time"

	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/message"
)

// probeCycle decides whether a port is alive. Round 0 is a ping. Each later round adds
// a probe of the kernel, which answers even when the speaker cannot. Rounds are
// counted, not timed, so a speaker that stalls marks nobody down.
type probeCycle struct {
	startedAt, roundAt protocol.Time
	round              int
	kernelAnswered     bool
	// What the link has heard since recent shows that it still works. That is startedAt, unless the cycle
	// runs long. linkWorked is true if it had heard something when the last round was sent.
	recent     protocol.Time
	linkWorked bool
	// lost is true once half the rounds have gone unanswered. tested is true once the cycle has started a table test.
	lost, tested bool
	// alarmed is true if another speaker misses the port too. The cycle then needs no control.
	alarmed bool
	// deferred is true until the first round of a cycle that waits.
	deferred bool
	control
	// elsewhere counts the rounds in which the speaker answered on another port.
	elsewhere int
}

// startProbing starts a probe cycle at a round, unless one is running.
func (d *Detector) startProbing(port *Port, round int) {
	if port.cycle != nil && !port.cycle.deferred {
		return
	}
	port.cycle = &probeCycle{startedAt: d.Now, recent: d.Now, roundAt: d.Now, round: round, alarmed: port.cycle != nil}
	d.StepSoon()
	if !port.listed {
		port.listed, d.probing = true, append(d.probing, port)
	}
}

// ProbeSilentPorts probes those of a peer's ports on which its speaker does not answer.
func (d *Detector) ProbeSilentPorts(p *Peer) {
	for _, port := range p.ports {
		if port.state != up {
			d.startProbing(port, 0)
		}
	}
}

// ProbeIfUnknown finds out whether a node that only the API has named is there at all.
func (d *Detector) ProbeIfUnknown(p *Peer) {
	if routed := p.ports[0]; !p.HasRecord() && routed.state == silent && routed.probeable() {
		d.startProbing(routed, 1)
	}
}

// Recheck pings a port, and probes its kernel if the port is down and kernel is true.
func (d *Detector) Recheck(port *Port, kernel bool) {
	d.ping(port)
	if kernel && port.state == down {
		d.probe(port, true)
	}
}

func (d *Detector) runProbeCycles() {
	for i := 0; i < len(d.probing); i++ { //nolint:intrange // a round may start more
		if port := d.probing[i]; port.cycle != nil && d.Due(port.cycle.roundAt) {
			d.startProbing(port, 1) // That begins a deferred cycle.
			d.runRound(port, port.cycle)
		}
	}
	d.probing = slices.DeleteFunc(d.probing, func(port *Port) bool {
		port.listed = port.cycle != nil
		return !port.listed
	})
}

func (d *Detector) runRound(port *Port, c *probeCycle) {
	interval := protocol.ProbeInterval(d.heartbeat(port))
	if c.kernelAnswered {
		d.setState(port, kernelUp) // The speaker has had a round to answer too.
		return
	}
	if slices.ContainsFunc(port.peer.ports, func(other *Port) bool {
		return other != port && other.state == up && other.heardAt >= c.roundAt-interval
	}) {
		c.elsewhere++
	}
	if port.via != nil && port.repliedSince(c.startedAt) {
		// The echo request that followed the reply has had no answer.
		if d.echo(port); !c.tested && c.startedAt < d.Now {
			c.tested = true
			d.startTableTest(port)
		}
	} else if c.round >= max(2, d.Settings.Probes/2) {
		c.lost = true
	}
	if c.round > d.Settings.Probes+1 {
		c.recent = d.Now - time.Duration(d.Settings.Probes+1)*interval
	}
	if d.sure(port, c) && !port.table.running && d.conclude(port) {
		return
	}
	c.roundAt, c.linkWorked = d.Now+interval, port.via != nil && port.via.answeredAt > c.recent
	d.Due(c.roundAt)
	// Dozens of speakers may follow an alarm. They send one probe in each round, and the rest in every other.
	full := !c.alarmed || port.watched || c.round%2 == 0
	if full || port.framed && !port.probeable() {
		d.ping(port)
	}
	if c.round > 0 {
		d.probeSiblings(port, c)
		d.askControl(port, c)
		// The first probe is by NDP alone if it can be, since no switch counts that against the port.
		if port.via != nil && (port.contacted() || port.watched) && !d.probe(port, full && c.round > 1 || !port.targets[iprange.IPv6].IsValid()) {
			return
		}
	}
	if l := port.via; c.round >= 2 && c.round%2 == 0 && l != nil && l.Carrier {
		if port.watched && port.id != message.Routed {
			d.Broadcast(message.Alarm{Node: port.peer.id, Link: port.id, Echoes: port.echoes})
			d.hurry()
		}
		d.probeIndirectly(port)
		if l.answeredAt <= c.recent && d.Now >= l.hostsProbedAt+interval {
			d.probeHosts(l)
		}
	}
	c.round++
}

// probeSiblings probes a peer's other ports too, so that all their cycles end together.
func (d *Detector) probeSiblings(port *Port, c *probeCycle) {
	for _, other := range port.peer.ports {
		// If the kernel cannot be probed, only a comparison with the other ports can show a fault.
		if other != port && other.state == up && (c.round == 1 && other.heardAt < c.startedAt || port.framed && !port.probeable()) {
			d.startProbing(other, 1)
			other.cycle.alarmed = c.alarmed && !port.watched && port.probeable()
		}
	}
}

// conclude marks down a port that has left every round unanswered. If nobody at all has
// answered on the link meanwhile, the fault may be at this end. It then reports false
// until every other port on the link has been probed too.
func (d *Detector) conclude(port *Port) bool {
	l := port.via
	switch {
	case l == nil || !port.contacted() || port.cycle.linkWorked:
		d.markDown(port)
		return true
	case l.answeredAt > port.cycle.recent:
		return false // The link has only just come back, so the port gets another round.
	}
	var others []*Port
	waiting, needed := false, d.Settings.Probes
	if d.showsLoss(l) {
		needed *= maxPatience
	}
	for _, p := range d.peers {
		for _, other := range p.ports {
			if other.via == l && other.contacted() && other.alive() {
				d.startProbing(other, 0)
				others, waiting = append(others, other), waiting || other.cycle.round <= needed
			}
		}
	}
	if waiting {
		return false
	}
	for _, other := range append(others, port) {
		if other.cycle != nil {
			d.markDown(other)
		}
	}
	return true
}

func (d *Detector) markDown(port *Port) {
	c := port.cycle
	// Where a table answers and the kernel answers no echo request, a probe shows nothing.
	blind := !port.probeable() || port.repliedSince(c.startedAt) && !port.echoes
	if blind && (!port.framed || !port.peer.ready() || c.elsewhere < d.Settings.Probes-1) {
		d.setState(port, silent)
		return
	}
	port.via.lostAt = max(port.via.lostAt, c.recent)
	d.setState(port, down)
	d.sender.NotePortDown(port.peer.node.Name)
	// The ports by UDP follow, or they would keep the node alive for some more rounds.
	for _, other := range port.peer.ports {
		if other.cycle != nil && !other.framed && !other.probeable() && other.heardAt < c.startedAt {
			d.setState(other, silent)
		}
	}
}

// ping asks a port's speaker to answer. It uses the link if there is one, and UDP
// unless the link is known to carry messages.
func (d *Detector) ping(port *Port) {
	p := port.peer
	if port.id != message.Routed && port.via != nil && port.via.Carrier && port.pingedAt != d.Now {
		port.pingedAt = d.Now
		d.Send(protocol.Route{Link: port.via.ID, MAC: port.mac}, p.id, message.Ping{})
	}
	if !port.framed && p.addr.IsValid() && p.pingedAt != d.Now {
		p.pingedAt = d.Now
		d.Send(protocol.Route{Addr: p.addr}, p.id, message.Ping{})
	}
}
