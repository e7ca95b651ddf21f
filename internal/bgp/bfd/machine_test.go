package bfd

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/datagram"
)

const ms = time.Millisecond

var fast = config.BFDProfile{ReceiveInterval: 50 * ms, TransmitInterval: 50 * ms, EchoInterval: 20 * ms, DetectMultiplier: 3}

// link joins two machines, a millisecond at a time.
type link struct {
	*testing.T
	ends [2]*machine
	now  time.Time
	// cut loses what an end sends, and echoCut its echoes.
	cut, echoCut [2]bool
	sentAt       [2][]time.Time
}

func newLink(t *testing.T, a, b config.BFDProfile) *link {
	random := rand.New(rand.NewPCG(1, 2))
	return &link{T: t, ends: [2]*machine{newMachine(a, 1, random.Float64), newMachine(b, 2, random.Float64)}, now: time.Unix(0, 0)}
}

// run returns when the time is up, or at the first failure, with how long that took.
func (w *link) run(d time.Duration) (took time.Duration, failure error) {
	w.sentAt = [2][]time.Time{}
	for ; took < d && failure == nil; took += ms {
		w.now = w.now.Add(ms)
		for i, m := range w.ends {
			packets, echo, _ := m.step(w.now)
			if echo && !w.echoCut[i] {
				m.echoReturned()
			}
			for _, sent := range packets {
				c, err := parseControl(sent.marshal())
				if err != nil || c != sent || c.poll && c.final {
					w.Fatalf("%+v arrived as %+v, %v", sent, c, err)
				}
				if w.sentAt[i] = append(w.sentAt[i], w.now); !w.cut[i] {
					w.ends[1-i].receive(c, w.now)
				}
			}
			if failure == nil {
				failure = m.failure
			}
		}
	}
	w.ends[0].failure, w.ends[1].failure = nil, nil
	return took, failure
}

func (w *link) expect(want State) {
	w.Helper()
	if _, failure := w.run(5 * time.Second); failure != nil || w.ends[0].state != want {
		w.Fatalf("the session is %s, want %s; failure: %v", w.ends[0].state, want, failure)
	}
}

func (w *link) expectFailure(want error, earliest, latest time.Duration) {
	w.Helper()
	if took, failure := w.run(time.Minute); !errors.Is(failure, want) || took < earliest || took > latest {
		w.Fatalf("got %v after %v, want %v after %v to %v", failure, took, want, earliest, latest)
	}
}

// expectPace checks the first end's intervals, and their jitter.
func (w *link) expectPace(interval time.Duration) {
	w.Helper()
	_, failure := w.run(20 * interval)
	times := w.sentAt[0]
	for i := 1; i < len(times); i++ {
		if gap := times[i].Sub(times[i-1]); gap < interval*3/4 || gap > interval+ms {
			w.Fatalf("a gap of %v, want just under %v", gap, interval)
		}
	}
	if failure != nil || len(times) < 21 {
		w.Fatalf("%d packets in 20 intervals; failure: %v", len(times), failure)
	}
}

func TestSilenceIsDetectedAndTheSessionReturns(t *testing.T) {
	w := newLink(t, fast, fast)
	w.expect(Up)
	w.expectPace(50 * ms)
	w.cut = [2]bool{true, true}
	w.expectFailure(errSilent, 100*ms, 152*ms)
	_, _ = w.run(time.Second)
	w.expectPace(time.Second)
	w.cut = [2]bool{}
	w.expect(Up)
}

func TestIntervalsChangeWithoutAFailure(t *testing.T) {
	w := newLink(t, fast, fast)
	w.expect(Up)
	slow := fast
	slow.TransmitInterval, slow.ReceiveInterval = 2*time.Second, time.Second
	for _, p := range []config.BFDProfile{slow, fast, slow} {
		w.ends[0].setProfile(p)
		w.expect(Up)
		w.expectPace(p.TransmitInterval)
	}
	// The other end is asked for a packet a second, and may miss three.
	w.cut[1] = true
	w.expectFailure(errSilent, 2*time.Second, 3*time.Second+2*ms)
}

func TestOnlyAdminDownIsNoFailure(t *testing.T) {
	w := newLink(t, fast, fast)
	w.expect(Up)
	w.ends[1].enter(Down, timeExpired, nil)
	w.expectFailure(errNeighborDown, 0, 2*ms)
	w.expect(Up)
	w.ends[1].enter(AdminDown, adminDown, nil)
	w.expect(Down)
}

func TestAPassiveEndWaitsToBeSpokenTo(t *testing.T) {
	passive := fast
	passive.Passive = true
	w := newLink(t, passive, passive)
	if w.expect(Down); len(w.sentAt[0]) > 0 {
		t.Error("it spoke first")
	}
	w.ends[1].setProfile(fast)
	w.expect(Up)
}

func TestEchoesCountOnceOneHasReturned(t *testing.T) {
	echoing := fast
	echoing.Echo = true
	w := newLink(t, echoing, echoing)
	w.ends[0].echo.canSend, w.ends[1].echo.canLoop, w.echoCut[0] = true, true, true
	w.expect(Up)
	w.echoCut[0] = false
	w.expect(Up)
	w.echoCut[0] = true
	w.expectFailure(errEchoFailed, 60*ms, 81*ms)

	w.ends[1].echo.canLoop = false
	if w.expect(Up); !w.ends[0].nextEcho().IsZero() {
		t.Error("it sends echoes to an end that takes none")
	}
}

// The bytes follow the figure in RFC 5880, section 4.1.
var upPacket = []byte{0x20, 0xe0, 3, 24, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0xc3, 0x50, 0, 0x04, 0x93, 0xe0, 0, 0, 0, 0}

func TestPacketsThatMustBeDiscarded(t *testing.T) {
	want := control{state: Up, poll: true, multiplier: 3, mine: 1, yours: 2, tx: 50 * ms, rx: 300 * ms}
	if got, err := parseControl(upPacket); err != nil || got != want || !bytes.Equal(want.marshal(), upPacket) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for name, edit := range map[string][2]byte{
		"version 0": {0, 0}, "too short a length": {3, 23}, "too long a length": {3, 25}, "no multiplier": {2, 0},
		"multipoint": {1, 0xc1}, "authenticated": {1, 0xc4}, "no discriminator": {7, 0}, "Up without ours": {11, 0},
	} {
		b := bytes.Clone(upPacket)
		b[edit[0]] = edit[1]
		if _, err := parseControl(b); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestEchoPacketsHaveRightChecksums(t *testing.T) {
	for _, text := range []string{"192.0.2.1", "2001:db8::1"} {
		own := netip.MustParseAddr(text)
		p := echoPacket(own, []byte("0123456789abcdef"))
		// Both addresses lie just before the UDP header.
		pseudo := append(bytes.Clone(p[len(p)-24-2*own.BitLen()/8:]), 0, 17, 0, 24)
		if datagram.Checksum(pseudo) != 0 || own.Is4() && datagram.Checksum(p[:datagram.IPv4Len]) != 0 {
			t.Errorf("%s: %x", own, p)
		}
	}
}

// FuzzControl feeds a session packets, and requires it never to spin.
func FuzzControl(f *testing.F) {
	down := bytes.Clone(upPacket)
	down[1] = 0x40
	f.Add(append(down, upPacket...))
	f.Fuzz(func(t *testing.T, input []byte) {
		m, now := newMachine(fast, 2, func() float64 { return 0.5 }), time.Unix(0, 0)
		for ; len(input) > 0; input = input[min(len(input), controlLength):] {
			c, err := parseControl(input)
			if err != nil {
				continue
			}
			if again, err := parseControl(c.marshal()); err != nil || again != c {
				t.Fatalf("%+v came back as %+v, %v", c, again, err)
			}
			now = now.Add(time.Duration(c.diagnostic) * 10 * ms)
			m.receive(c, now)
			if packets, _, next := m.step(now); len(packets) > 2 || !next.IsZero() && !next.After(now) {
				t.Fatalf("%d packets, and the next step is due at once", len(packets))
			}
		}
	})
}
