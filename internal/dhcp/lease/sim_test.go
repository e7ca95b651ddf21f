package lease

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
	"berthlb.io/berth/internal/layer2/neighbor"
)

const wireDelay, storeDelay = time.Millisecond, 20 * time.Millisecond

var mac = neighbor.MAC{2, 0xbe, 0, 0, 0, 1}

func ip(last int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(last)}) }

// world is nodes, servers and a store with one lease, in simulated time. A link's name is that of its segment.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	events []event

	// nodes is in the order of their turns. holder answers ARP for the address, and may be nil.
	nodes   []*node
	holder  *node
	servers []*server
	loss    float64
	sent    []wire.Message

	// stored has the object, as far as a Spec does.
	stored    Spec
	version   int
	storeDown bool
	writes    []Record
}

type event struct {
	at time.Time
	do func()
}

type node struct {
	*Machine // nil while it is down
	name     string
	mac      neighbor.MAC
	segments []string
	skew     time.Duration
	deaf     bool
	// barred says that no advertisement lets it ask.
	barred bool
	// lag delays its view of the store, edit by edit.
	lag time.Duration

	seen    Spec
	version int
	stepAt  time.Time
	writing bool
}

func newWorld(t *testing.T, nodes int, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	for i := range nodes {
		w.nodes = append(w.nodes, &node{name: fmt.Sprint("node-", i), mac: neighbor.MAC{2, 0, 0, 0, 1, byte(i)}, segments: []string{"lan"}})
	}
	return w
}

// begin starts all nodes, and creates the object.
func (w *world) begin() {
	w.stored.Object = "first"
	for _, n := range w.nodes {
		w.start(n)
	}
}

// bound returns a world whose lease has just been granted. The last node holds its address.
func bound(t *testing.T, nodes int) (*world, *server) {
	w := newWorld(t, nodes, 1)
	s := w.addServer(1)
	w.holder = w.nodes[nodes-1]
	w.begin()
	w.run(time.Second)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.edit(func(s *Spec) { s.InUse = true })
	w.sent, w.writes = nil, nil
	return w, s
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i, _ := slices.BinarySearchFunc(w.events, at, func(e event, at time.Time) int { return cmp.Or(e.at.Compare(at), -1) })
	w.events = slices.Insert(w.events, i, event{at, do})
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && !w.events[0].at.After(end) {
		e := w.events[0]
		w.now, w.events = e.at, w.events[1:]
		e.do()
	}
	w.now = end
}

func (w *world) clock(n *node) time.Time { return w.now.Add(n.skew) }

func (w *world) start(n *node) {
	n.Machine, n.seen = New(n.name, w.random.Uint32), Spec{}
	var links []Link
	for _, name := range n.segments {
		links = append(links, Link{Name: name, MAC: n.mac})
	}
	n.SetLinks(links)
	w.sync(n)
}

func (w *world) sync(n *node) {
	if !w.storeDown {
		n.seen, n.version = w.stored, w.version
	}
	w.step(n)
}

func (w *world) edit(change func(*Spec)) {
	change(&w.stored)
	w.version++
	for _, n := range w.nodes {
		if stored, version := w.stored, w.version; n.lag > 0 {
			w.after(n.lag, func() { n.seen, n.version = stored, version; w.step(n) })
		} else {
			w.after(storeDelay, func() { w.sync(n) })
		}
	}
}

func (w *world) setStoreDown(down bool) {
	w.storeDown = down
	for i, n := range w.nodes {
		w.after(time.Duration(i)*time.Second, func() { w.sync(n) })
	}
}

func (w *world) hold(n *node) {
	w.holder = n
	for _, n := range w.nodes {
		w.step(n)
	}
}

func (w *world) report(n *node) Report {
	if n.Machine == nil {
		return Report{}
	}
	return n.Reports(w.clock(n))[mac]
}

func (w *world) step(n *node) {
	if n.Machine == nil {
		return
	}
	spec := n.seen
	spec.Allows, spec.Turn = func(string) bool { return !n.barred }, time.Duration(slices.Index(w.nodes, n))*turnGap
	if n == w.holder {
		spec.Held = w.report(n).Usable
	}
	n.Set(w.clock(n), mac, spec)
	n.SetConnected(!w.storeDown)
	out, next := n.Step(w.clock(n))
	for _, p := range out {
		w.sent = append(w.sent, p.Message)
		w.transmit(p.Link, p.Message)
	}
	if !next.IsZero() && !next.Equal(n.stepAt) {
		n.stepAt = next
		w.after(next.Sub(w.clock(n)), func() {
			if n.stepAt.Equal(next) {
				w.step(n)
			}
		})
	}
	if r, version := w.report(n), n.version; r.Publish && !w.storeDown && !n.writing {
		n.writing = true
		w.after(storeDelay, func() {
			if version == w.version && !w.storeDown {
				// The API keeps whole seconds of these.
				r.RenewAt, r.RebindAt, r.EndsAt = r.RenewAt.Truncate(time.Second), r.RebindAt.Truncate(time.Second), r.EndsAt.Truncate(time.Second)
				w.writes = append(w.writes, r.Record)
				w.edit(func(s *Spec) { s.Stored = r.Record })
			}
			w.after(2*storeDelay, func() { n.writing = false; w.step(n) })
		})
	}
}

// transmit carries a message through the codec to all that it reaches.
func (w *world) transmit(segment string, sent wire.Message) {
	m, err := wire.Parse(sent.Frame())
	if err != nil {
		w.t.Fatalf("%+v: %v", sent, err)
	}
	reaches := func(to neighbor.MAC) bool {
		return to != m.Source && (m.Destination == to || m.Destination == neighbor.Broadcast) && w.random.Float64() >= w.loss
	}
	w.after(wireDelay, func() {
		for _, n := range w.nodes {
			if n.Machine != nil && !n.deaf && slices.Contains(n.segments, segment) && reaches(n.mac) {
				n.Receive(w.clock(n), segment, m)
				w.step(n)
			}
		}
		for _, s := range w.servers {
			if !s.down && s.segment == segment && !m.Type.FromServer() && reaches(s.mac) {
				w.after(s.delay, func() { s.serve(w, m) })
			}
		}
	})
}

func (w *world) count(kind wire.Type) (n int) {
	for _, m := range w.sent {
		if m.Type == kind {
			n++
		}
	}
	return n
}

func (w *world) wantStored(state v1alpha1.LeaseState, addr netip.Addr) {
	w.t.Helper()
	if r := w.stored.Stored; r.State != state || r.Addr != addr {
		w.t.Fatalf("the store has %+v, want %s and %s", r, state, addr)
	}
}

func (w *world) wantUsable(addr netip.Addr) {
	w.t.Helper()
	for _, n := range w.nodes {
		if r := w.report(n); n.Machine != nil && r.Usable != addr {
			w.t.Fatalf("%s has %+v, want it to use %s", n.name, r, addr)
		}
	}
}

// keeps requires every running node to use the address throughout a period.
func (w *world) keeps(addr netip.Addr, period time.Duration) {
	w.t.Helper()
	for range period / time.Second {
		w.run(time.Second)
		w.wantUsable(addr)
	}
}

func (w *world) want(what string, got, least, most int) {
	w.t.Helper()
	if got < least || got > most {
		w.t.Fatalf("%d %s, want %d to %d\nsent %+v\nwrites %+v", got, what, least, most, w.sent, w.writes)
	}
}

// server has one client, and behaves like dnsmasq.
type server struct {
	addr    netip.Addr
	mac     neighbor.MAC
	segment string
	// first is the address that it offers. An authoritative one refuses any other.
	first              netip.Addr
	lease, delay       time.Duration
	down, refuses      bool
	authoritative      bool
	ignoresUnicast     bool
	leased             netip.Addr
	declines, releases int
	// promised is the latest end that it has granted for each address.
	promised map[netip.Addr]time.Time
}

func (w *world) addServer(number int) *server {
	s := &server{addr: ip(number), mac: neighbor.MAC{2, 0, 0, 0, 2, byte(number)}, segment: "lan", first: ip(100 * number), lease: 2 * time.Minute, promised: map[netip.Addr]time.Time{}}
	w.servers = append(w.servers, s)
	return s
}

func (s *server) serve(w *world, m wire.Message) {
	reply := wire.Message{XID: m.XID, Client: m.Client, Source: s.mac, Destination: neighbor.Broadcast, Server: s.addr}
	asked, unicast := cmp.Or(m.Current, m.Requested), m.Destination == s.mac
	switch {
	case m.Type == wire.Discover:
		reply.Type, reply.Granted = wire.Offer, s.first
	case m.Server.IsValid() && m.Server != s.addr:
		return
	case m.Type == wire.Decline:
		s.declines, s.leased, s.first = s.declines+1, netip.Addr{}, s.first.Next()
		return
	case m.Type == wire.Release:
		s.releases, s.leased = s.releases+1, netip.Addr{}
		return
	case unicast && s.ignoresUnicast, !m.Server.IsValid() && !s.leased.IsValid() && !s.authoritative && !unicast:
		return
	case s.refuses || asked != s.first:
		reply.Type, reply.Text = wire.Nak, "not for you"
	default:
		s.leased, s.promised[asked] = asked, w.now.Add(s.lease)
		reply.Type, reply.Granted, reply.Lease = wire.Ack, asked, s.lease
		if m.Current.IsValid() && w.holder == nil {
			return
		} else if m.Current.IsValid() {
			reply.Destination = w.holder.mac
		}
	}
	w.transmit(s.segment, reply)
}
