package lease

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/wire"
)

var none netip.Addr

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (w *world) wantMessage(part string) {
	w.t.Helper()
	if got := w.stored.Stored.Message; !strings.Contains(got, part) {
		w.t.Fatalf("the message is %q, want %q in it", got, part)
	}
}

func TestFirstLeaseCostsOneExchangeAndOneWrite(t *testing.T) {
	w := newWorld(t, 5, 1)
	s := w.addServer(1)
	w.begin()
	w.run(100 * time.Millisecond)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.keeps(s.first, 30*time.Second)
	w.want("messages", len(w.sent), 2, 2)
	w.want("writes", len(w.writes), 1, 1)
}

func TestFirstNodeFails(t *testing.T) {
	for name, fail := range map[string]func(*node){
		"dead":      func(n *node) { n.Machine = nil },
		"deaf":      func(n *node) { n.deaf = true },
		"elsewhere": func(n *node) { n.segments = []string{"other"}; n.SetLinks([]Link{{Name: "other", MAC: n.mac}}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3, 1)
			s := w.addServer(1)
			for _, n := range w.nodes {
				w.start(n)
			}
			fail(w.nodes[0])
			w.edit(func(s *Spec) { s.Object = "first" })
			w.run(2200 * time.Millisecond)
			w.wantStored(v1alpha1.LeaseBound, s.first)
			w.keeps(s.first, 10*time.Minute)
		})
	}
}

func TestServerOnAnotherLink(t *testing.T) {
	w := newWorld(t, 2, 1)
	s := w.addServer(1)
	s.segment, w.nodes[1].segments = "second", []string{"lan", "second"}
	w.begin()
	w.run(8 * time.Second)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.keeps(s.first, 10*time.Minute)
}

func TestSlowServer(t *testing.T) {
	w := newWorld(t, 3, 1)
	s := w.addServer(1)
	s.delay = 3 * time.Second
	w.begin()
	w.run(6200 * time.Millisecond)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.keeps(s.first, 10*time.Minute)
}

func TestRenewalCostsOneRequestAndOneWrite(t *testing.T) {
	for _, held := range []bool{true, false} {
		w, s := bound(t, 4)
		if !held {
			w.hold(nil)
		}
		w.keeps(s.first, 11*time.Minute-10*time.Second)
		w.want("messages", len(w.sent), 10, 10)
		w.want("writes", len(w.writes), 10, 10)
		if unicast := w.sent[0].Destination == s.mac; unicast != held {
			t.Errorf("held is %v, and the request is %+v", held, w.sent[0])
		}
	}
}

func TestServerThatIgnoresUnicast(t *testing.T) {
	w, s := bound(t, 3)
	s.ignoresUnicast = true
	w.keeps(s.first, 10*time.Minute)
	if i := slices.IndexFunc(w.writes, func(r Record) bool { return r.State != v1alpha1.LeaseBound }); i >= 0 {
		t.Errorf("it wrote %+v", w.writes[i])
	}
}

func TestFailoverWithoutTheStore(t *testing.T) {
	w, s := bound(t, 3)
	w.setStoreDown(true)
	w.keeps(s.first, 10*time.Minute)
	w.holder.Machine = nil
	w.hold(w.nodes[1])
	w.keeps(s.first, 10*time.Minute)
	w.setStoreDown(false)
	w.run(2 * time.Second)
	w.want("writes", len(w.writes), 1, 1)
	w.wantStored(v1alpha1.LeaseBound, s.first)
}

func TestNodeThatHeardNothingDoesNotEndTheLease(t *testing.T) {
	w, s := bound(t, 3)
	w.setStoreDown(true)
	w.nodes[0].deaf = true
	w.run(10 * time.Minute)
	w.setStoreDown(false)
	w.run(5 * time.Second)
	w.wantUsable(s.first)
	w.want("writes", len(w.writes), 1, 1)
}

func TestServerDown(t *testing.T) {
	w, s := bound(t, 5)
	s.down = true
	w.keeps(s.first, 68*time.Second)
	w.wantStored(v1alpha1.LeaseOverdue, s.first)
	w.wantMessage("ends at 2030-01-01T00:02:00Z")
	w.keeps(s.first, 50*time.Second)
	if !slices.ContainsFunc(w.sent, func(m wire.Message) bool { return m.Current.IsValid() && !m.Destination.IsUnicast() }) {
		t.Error("nobody has rebound")
	}
	w.run(2 * time.Second)
	w.wantUsable(none)
	w.wantStored(v1alpha1.LeaseOverdue, s.first)
	w.run(10 * time.Second)
	w.wantStored(v1alpha1.LeaseEnded, s.first)
	w.sent = nil
	w.run(time.Hour)
	w.want("discoveries", w.count(wire.Discover), 110, 115)
	w.want("writes", len(w.writes), 2, 2)
	if w.sent[0].Requested != s.first {
		t.Errorf("it sends %+v", w.sent[0])
	}
	s.down = false
	w.run(33 * time.Second)
	w.wantStored(v1alpha1.LeaseBound, s.first)
}

func TestPowerCutGoesUnnoticed(t *testing.T) {
	for _, length := range []time.Duration{time.Second, time.Hour} {
		w, s := bound(t, 3)
		for _, n := range w.nodes {
			n.Machine = nil
		}
		w.run(length)
		s.leased, s.authoritative = none, true
		w.begin()
		w.keeps(s.first, 30*time.Second)
		w.want("writes", len(w.writes), 1, 1)
		if s.leased != s.first {
			t.Error("the server does not know of the lease")
		}
	}
}

func TestRouterThatRestartsLearnsOfTheLease(t *testing.T) {
	w, s := bound(t, 3)
	plug := func(in bool) {
		for _, n := range w.nodes {
			if n.SetLinks(nil); in {
				n.SetLinks([]Link{{Name: "lan", MAC: n.mac}})
			}
			w.step(n)
		}
	}
	plug(false)
	s.leased, s.down, s.authoritative = none, true, true
	w.keeps(s.first, 10*time.Second)
	// Its switch works before its server does.
	plug(true)
	w.keeps(s.first, 5*time.Second)
	s.down = false
	w.keeps(s.first, 10*time.Second)
	w.want("writes", len(w.writes), 1, 1)
	if s.leased != s.first {
		t.Error("the server does not know of the lease")
	}
}

func TestSeekingSaysWhyOnce(t *testing.T) {
	for message, fault := range map[string]func(*server){
		"no DHCP server has answered on lan":                          func(s *server) { s.down = true },
		`192.0.2.1 refuses the address that it offers: "not for you"`: func(s *server) { s.refuses = true },
	} {
		w := newWorld(t, 4, 1)
		fault(w.addServer(1))
		w.begin()
		w.run(5 * time.Second)
		w.wantStored(v1alpha1.LeaseSeeking, none)
		w.wantMessage(message)
		w.run(10 * time.Minute)
		w.want("writes", len(w.writes), 1, 1)
		w.want("discoveries", w.count(wire.Discover), 20, 24)
	}
}

func TestRefusalEndsTheLeaseAtOnce(t *testing.T) {
	w, s := bound(t, 3)
	s.refuses = true
	w.run(59*time.Second + 200*time.Millisecond)
	w.wantUsable(none)
	w.wantStored(v1alpha1.LeaseEnded, s.first)
	w.wantMessage("not for you")
}

func TestTwoServers(t *testing.T) {
	t.Run("the other's refusal does not count", func(t *testing.T) {
		w, s := bound(t, 3)
		w.hold(nil)
		s.delay, w.addServer(2).authoritative = 100*time.Millisecond, true
		w.keeps(s.first, 10*time.Minute)
	})
	t.Run("the other takes over at T2", func(t *testing.T) {
		w, s := bound(t, 3)
		other := w.addServer(2)
		s.down, other.first, other.authoritative = true, s.first, true
		w.keeps(s.first, 100*time.Second)
		w.wantStored(v1alpha1.LeaseOverdue, s.first)
		w.keeps(s.first, 10*time.Minute)
		w.wantStored(v1alpha1.LeaseBound, s.first)
	})
	for name, c := range map[string]struct {
		wanted, want netip.Addr
		refuses      bool
	}{
		"the first offer wins":            {want: ip(100)},
		"the wanted address wins":         {wanted: ip(200), want: ip(200)},
		"no offer has the wanted one":     {wanted: ip(77), want: ip(100)},
		"one that refuses is passed over": {refuses: true, want: ip(200)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3, 1)
			w.addServer(1).refuses, w.addServer(2).delay, w.stored.Wanted = c.refuses, 100*time.Millisecond, c.wanted
			w.begin()
			w.run(3 * time.Second)
			w.wantStored(v1alpha1.LeaseBound, c.want)
		})
	}
}

func TestUnaskedReplyIsIgnored(t *testing.T) {
	w, s := bound(t, 2)
	for _, kind := range []wire.Type{wire.Ack, wire.Nak} {
		w.transmit("lan", wire.Message{Type: kind, XID: w.stored.Stored.XID, Client: mac, Source: s.mac, Destination: w.holder.mac, Server: s.addr, Granted: ip(9), Lease: time.Hour})
	}
	w.keeps(s.first, 10*time.Second)
}

func TestDeclinesBackOff(t *testing.T) {
	w, s := bound(t, 3)
	for i, pause := range []int{10, 20, 40, 80, 160, 320, 320} {
		addr := s.first
		w.edit(func(s *Spec) { s.Decline = addr })
		w.run(100 * time.Millisecond)
		w.wantUsable(none)
		w.wantStored(v1alpha1.LeaseEnded, addr)
		w.edit(func(s *Spec) { s.Decline = none })
		w.start(w.nodes[0]) // The pause outlasts a restart.
		w.run(seconds(pause - 1))
		w.wantUsable(none)
		w.run(2 * time.Second)
		w.wantStored(v1alpha1.LeaseBound, addr.Next())
		w.want("declines", s.declines, i+1, i+1)
	}
}

func TestRelease(t *testing.T) {
	w, s := bound(t, 5)
	w.edit(func(s *Spec) { s.Object, s.Stored = "", Record{} })
	w.keeps(s.first, 10*time.Minute)
	w.want("releases while a Service shows the address", s.releases, 0, 0)
	w.nodes[0].Machine = nil
	w.edit(func(s *Spec) { s.InUse = false })
	w.run(time.Minute)
	w.want("releases", s.releases, 1, releaseTurns)
	for _, n := range w.nodes[1:] {
		if !n.Idle() {
			t.Errorf("%s still runs the lease", n.name)
		}
	}
}

func TestRecreatedLeaseIsNotReleasedLate(t *testing.T) {
	w, s := bound(t, 3)
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(200 * time.Millisecond)
	// Only the first node sees the new object in time.
	w.stored.Object = "second"
	w.sync(w.nodes[0])
	w.storeDown = true
	w.run(10 * time.Second)
	w.want("releases", s.releases, 1, 1)
	if s.leased != s.first {
		t.Error("the server has no lease")
	}
}

func TestLostStatusIsWrittenAgain(t *testing.T) {
	for _, object := range []string{"first", "second"} {
		w, s := bound(t, 3)
		old := w.stored.Stored
		w.run(10*time.Minute + 10*time.Second)
		s.down, w.writes = true, nil
		if object == "second" {
			old = Record{}
		}
		w.edit(func(s *Spec) { s.Object, s.Stored = object, old })
		w.keeps(s.first, 5*time.Second)
		w.want("writes", len(w.writes), 1, 1)
		if !w.stored.Stored.validAt(w.now) {
			t.Errorf("the store has %+v", w.stored.Stored)
		}
	}
}

func TestLeaseWithoutEnd(t *testing.T) {
	w := newWorld(t, 3, 1)
	s := w.addServer(1)
	s.lease, w.holder = wire.Forever, w.nodes[1]
	w.begin()
	w.run(1000 * time.Hour)
	w.wantUsable(s.first)
	w.want("messages", len(w.sent), 2, 2)
}

func TestClocksThatDisagree(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, -20 * time.Second, 20 * time.Second, time.Hour} {
		for odd := range 3 {
			w := newWorld(t, 3, 1)
			s := w.addServer(1)
			w.nodes[odd].skew, w.holder = skew, w.nodes[1]
			w.begin()
			w.run(10*time.Minute + 30*time.Second)
			w.wantStored(v1alpha1.LeaseBound, s.first)
			w.want(fmt.Sprintf("writes with node %d off by %v", odd, skew), len(w.writes), 10, 25)
			s.down = true
			w.run(s.lease)
			w.wantUsable(none)
		}
	}
}

// Node 2 cannot ask the server, so it knows the lease only by another node's times.
func TestNoClockEndsALiveLease(t *testing.T) {
	for name, cutOff := range map[string]func(*node){
		"it may not ask":           func(n *node) { n.barred = true },
		"it is on another segment": func(n *node) { n.segments = []string{"wan"} },
	} {
		for _, skews := range [][3]time.Duration{{0, 0, time.Hour}, {0, 0, 100 * time.Second}, {0, -time.Hour, 0}, {time.Hour, 0, 0}} {
			t.Run(fmt.Sprint(name, skews), func(t *testing.T) {
				w := newWorld(t, 3, 1)
				s := w.addServer(1)
				for i, n := range w.nodes {
					n.skew = skews[i]
				}
				cutOff(w.nodes[2])
				w.holder = w.nodes[1]
				w.begin()
				w.run(5 * time.Minute)
				w.nodes[0].Machine = nil
				w.run(5 * time.Minute)
				if i := slices.IndexFunc(w.writes, func(r Record) bool { return r.State != v1alpha1.LeaseBound }); i >= 0 {
					t.Fatalf("the store was given %+v", w.writes[i])
				}

				// It still ends a lease that has run out, if no other node is left to do so.
				w.nodes[1].Machine = nil
				w.run(s.lease + expiryGrace + LastTurn)
				w.wantStored(v1alpha1.LeaseEnded, s.first)
			})
		}
	}
}

func TestTimes(t *testing.T) {
	for _, c := range [][5]int{
		// lease, T1 and T2 as sent; T1 and T2 as used
		{800, 0, 0, 400, 700},
		{800, 100, 200, 100, 200},
		{800, 900, 900, 400, 700},
		{800, 500, 70, 40, 70},
		{800, 1, 2, 3, 700},
	} {
		var start time.Time
		renew, rebind, _ := times(start, wire.Message{Lease: seconds(c[0]), Renew: seconds(c[1]), Rebind: seconds(c[2])})
		if t1, t2 := renew.Sub(start), rebind.Sub(start); t1 != seconds(c[3]) || t2 != seconds(c[4]) {
			t.Errorf("%d: got %v and %v", c, t1, t2)
		}
	}
}

func TestTurns(t *testing.T) {
	var nodes []string
	for i := range 500 {
		nodes = append(nodes, fmt.Sprint("node-", i))
	}
	var turns []time.Duration
	for _, n := range nodes {
		turns = append(turns, Turn(mac, n, nodes))
	}
	slices.Sort(turns)
	if turns[0] != 0 || turns[1] != turnGap || turns[len(turns)-1] >= LastTurn || len(slices.Compact(turns)) != len(nodes) {
		t.Errorf("the turns are %v", turns)
	}
	if got := Turn(mac, "not-ready", nodes[:2]); got != 2*turnGap {
		t.Errorf("a node that is not listed has the turn %v", got)
	}
}

// The first node's watch lags, so it sees the object go when the others have long had the next one.
func TestLaggingNodeLeavesTheNextLeaseAlone(t *testing.T) {
	w, s := bound(t, 3)
	w.run(time.Second)
	w.nodes[0].lag = 10 * time.Second
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(3 * time.Second)
	w.edit(func(s *Spec) { s.Object = "second" })
	w.run(2 * time.Second)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.edit(func(s *Spec) { s.InUse = true })
	s.releases = 0
	w.run(20 * time.Second)
	w.want("releases of the new lease", s.releases, 0, 0)

	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(20 * time.Second)
	w.want("releases after a deletion", s.releases, releaseTurns, releaseTurns)
}

func TestLateReleaseIsMadeGood(t *testing.T) {
	w, s := bound(t, 3)
	w.run(time.Second)
	late := w.nodes[1]
	s.authoritative, late.deaf, late.lag = true, true, 10*time.Second
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(3 * time.Second)
	w.edit(func(s *Spec) { s.Object = "second" })
	w.run(2 * time.Second)
	w.edit(func(s *Spec) { s.InUse = true })
	late.deaf = false
	w.run(7 * time.Second)
	if s.leased.IsValid() {
		t.Fatal("the lagging node has not released the lease")
	}
	w.run(5 * time.Second)
	if s.leased != s.first {
		t.Error("the server does not know of the lease")
	}
}

func TestANodeThatRenewsAReleasedLeaseReleasesItAgain(t *testing.T) {
	w, s := bound(t, releaseTurns+2)
	w.run(time.Second)
	late := w.nodes[releaseTurns+1]
	s.authoritative, late.lag = true, 90*time.Second
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(85 * time.Second)
	if !s.leased.IsValid() {
		t.Fatal("the lagging node has not renewed the lease")
	}
	w.run(10 * time.Second)
	if s.leased.IsValid() {
		t.Error("the server still has the lease")
	}
}

func TestLeaseWhoseAnswerIsUnderWayIsReleased(t *testing.T) {
	w := newWorld(t, 3, 1)
	s := w.addServer(1)
	s.delay = 200 * time.Millisecond
	w.begin()
	for w.count(wire.Request) == 0 {
		w.run(wireDelay)
	}
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(10 * time.Second)
	if len(s.promised) == 0 || s.leased.IsValid() {
		t.Errorf("the server has granted %v, and still has %v", s.promised, s.leased)
	}
	// RFC 2131, section 4.4.4.
	if slices.ContainsFunc(w.sent, func(m wire.Message) bool { return m.Type == wire.Release && m.Destination != s.mac }) {
		t.Error("a release is not unicast to the server")
	}
}

func TestLeaseThatWasSoughtAgainIsReleased(t *testing.T) {
	w, s := bound(t, 3)
	s.first = s.first.Next()
	w.nodes[1].lag = 5 * time.Second // It still counts on the refused address while another node seeks.
	w.run(90 * time.Second)
	w.wantStored(v1alpha1.LeaseBound, s.first)
	w.edit(func(s *Spec) { *s = Spec{} })
	w.run(10 * time.Second)
	w.want("releases", s.releases, releaseTurns, releaseTurns)
}

func TestMessageFollowsAServerThatFallsSilent(t *testing.T) {
	for name, begin := range map[string]func(*world, *server){
		"refused":  func(w *world, s *server) { s.refuses = true; w.run(3 * time.Minute) },
		"declined": func(w *world, s *server) { w.edit(func(spec *Spec) { spec.Decline = s.first }); w.run(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			w, s := bound(t, 3)
			begin(w, s)
			s.down, w.writes = true, nil
			w.run(10 * time.Minute)
			w.wantMessage("no DHCP server has answered on lan")
			w.want("writes", len(w.writes), 1, 1)
			s.down, s.refuses = false, true
			w.run(10 * time.Minute)
			w.wantMessage("refuses the address that it offers")
			w.want("writes", len(w.writes), 2, 2)
		})
	}
}
