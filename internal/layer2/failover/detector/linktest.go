package detector

import (
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/failover/sender"
	"berthlb.io/berth/internal/layer2/message"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// A link is tested with a burst of pings to some peers, and of requests to one host. A speaker
// that is stalled or cut off answers none of a burst, so only loss leaves part of it unanswered.
// The link fails if that happens with two of them, and none answers well. It then counts as
// isolated, so its node holds nothing that another can. If it happens with one, the link is only
// suspect: busy peers answer too late to be the second.

const (
	testPeers, testPings, testRequests = 4, 16, 6
	// testPause is the least time between two tests.
	testPause = 2 * time.Second
	// lossyPeriod is how long a link that fails counts as isolated.
	lossyPeriod = 30 * time.Second
)

// linkTest is the last test of a link.
type linkTest struct {
	running bool
	endAt   protocol.Time
	// suspectUntil is set if any answered in part, and none well. It lasts until the next test may start.
	suspectUntil protocol.Time
	// pongs counts the answers of each port to the pings from firstSeq to lastSeq.
	pongs             map[*Port]int
	firstSeq, lastSeq uint64
	// host has been sent requests, and has sent replies.
	host              netip.Addr
	requests, replies int
}

// testLink starts a test, unless there has just been one. It asks peers all round the ring, since the neighbours may be the sick ones.
func (d *Detector) testLink(l *Link) {
	if d.Now < l.test.endAt+testPause {
		return
	}
	var ports []*Port
	for _, p := range d.peers {
		for _, port := range p.ports {
			if port.via == l && port.framed && port.alive() {
				ports = append(ports, port)
			}
		}
	}
	t := &l.test
	*t = linkTest{running: true, endAt: d.Now, pongs: map[*Port]int{}, firstSeq: d.seq + 1}
	for i := range min(len(ports), testPeers) {
		port := ports[i*len(ports)/min(len(ports), testPeers)]
		t.endAt = max(t.endAt, d.Now+d.heartbeat(port))
		for range testPings {
			d.Send(port.route(), port.peer.id, message.Ping{})
		}
	}
	t.lastSeq = d.seq
	if hosts := slices.Concat(l.Gateways, l.requesters); len(hosts) > 0 {
		for t.host = hosts[0]; t.requests < testRequests && (t.host.Is6() || d.sender.Spend(sender.Bulk)); t.requests++ {
			d.sender.Request(&l.Link, t.host, neighbor.MAC{})
		}
	}
	d.Due(t.endAt)
}

func (t *linkTest) notePong(port *Port, seq uint64) {
	if t.running && seq >= t.firstSeq && seq <= t.lastSeq {
		t.pongs[port]++
	}
}

// endLinkTest judges a link when its test ends.
func (d *Detector) endLinkTest(l *Link) {
	t := &l.test
	if !t.running || !d.Due(t.endAt) {
		return
	}
	partial, sound := len(t.pongs), t.replies > testRequests/2
	for _, pongs := range t.pongs {
		sound = sound || pongs > testPings/2
	}
	if t.replies > 0 && t.replies <= t.requests/2 {
		partial++
	}
	t.running, t.pongs = false, nil
	if partial == 0 || sound {
		return
	}
	t.suspectUntil = d.Now + testPause
	if partial >= 2 {
		l.lossyUntil, d.stale = d.Now+lossyPeriod, true
	}
}

// showsLoss reports whether a link has failed a test, or is suspect.
func (d *Detector) showsLoss(l *Link) bool {
	return l != nil && (l.lossyUntil != 0 || d.Now < l.test.suspectUntil)
}
