//go:build soak

package soak

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// takeover is ample on a busy machine, and far less than the 30 s for which a node keeps its
// addresses if a switch's answers pass for its own.
const takeover = 10 * time.Second

// answerFromTable has the switch answer ARP and NDP for all nodes.
func (w *world) answerFromTable() (stop func()) {
	for _, n := range w.nodes {
		w.Must(n.Link().AnswerFromTable(w.T.Context()))
	}
	return func() {
		for _, n := range w.nodes {
			w.Must(n.Link().StopAnswering(w.T.Context()))
		}
	}
}

// dieBehindSwitch is a death that leaves the switch port up, and the switch answering for the node.
func (w *world) dieBehindSwitch() fault {
	n, stop := pick(w, w.mortal()...), w.answerFromTable()
	w.did("death behind an answering switch", "%s", n.Name)
	silence, err := n.Link().Silence(w.T.Context())
	w.Must(err)
	n.Speaker.Kill()
	held := w.steady(func(holder string) bool { return holder == n.Name })
	f := w.lose(func() error {
		stop()
		return errors.Join(silence.Remove(w.T.Context()), w.reboot(n, n.Speaker.Start))
	}, n)
	w.awaitTakeover(held)
	return f
}

// stallBehindSwitch must move nothing, though the switch's answers prove no life.
func (w *world) stallBehindSwitch() fault {
	n, stop := pick(w, w.nodes...), w.answerFromTable()
	w.did("stall behind an answering switch", "%s", n.Name)
	w.Must(n.Speaker.Freeze())
	// Another fault's mend may take longer than the grace.
	thaw := sync.OnceValue(n.Speaker.Thaw)
	time.AfterFunc(graceToReturn, func() { _ = thaw() }) // The mend gets the error.
	w.Eventually("the other speakers to stand in", w.checkHolders)
	return fault{churning, func() {
		w.Must(thaw())
		stop()
	}}
}

func (w *world) deafen() fault {
	n := pick(w, w.nodes...)
	w.did("deaf node", "%s", n.Name)
	held, harmless := w.steady(func(holder string) bool { return holder == n.Name }), w.watchSick(n)
	filter, err := n.Link().DropArriving(w.T.Context(), "")
	w.Must(err)
	f := w.lose(func() error { return errors.Join(harmless(), filter.Remove(w.T.Context())) }, n)
	w.awaitTakeover(held)
	return f
}

// degrade has a link lose most frames. Nothing settles meanwhile, since the node's BFD comes and goes.
func (w *world) degrade() fault {
	n := pick(w, w.nodes...)
	w.did("lossy node", "%s", n.Name)
	held, harmless := w.steady(func(holder string) bool { return holder == n.Name }), w.watchSick(n)
	filter, err := n.Link().Degrade(w.T.Context(), 60)
	w.Must(err)
	f := w.lose(func() error {
		err := errors.Join(harmless(), filter.Remove(w.T.Context()))
		// The node stands back for another 30 s.
		w.awaitLossy(n, false)
		return err
	}, n)
	w.awaitLossy(n, true)
	w.awaitTakeover(held)
	return fault{churning, f.mend}
}

func (w *world) awaitLossy(n *lab.Node, want bool) {
	w.Within(2*labtest.Patience, fmt.Sprintf("the report of a lossy link on %s to be %v", n.Name, want), func() error {
		statuses, err := labtest.List[v1alpha1.SpeakerStatus](w.Lab, "berthlb.io", "v1alpha1", "speakerstatuses")
		reported := slices.ContainsFunc(statuses, func(s v1alpha1.SpeakerStatus) bool {
			return s.Name == n.Name && slices.ContainsFunc(s.Status.Troubles, func(t v1alpha1.Trouble) bool { return t.Reason == "LossyLink" })
		})
		return errors.Join(err, labtest.Expect("it", reported, want))
	})
}

// steady returns the addresses of some holders that have no cause to move, with their Services.
func (w *world) steady(of func(holder string) bool) map[netip.Addr]*service {
	found := map[netip.Addr]*service{}
	for _, s := range w.services {
		for _, addr := range s.addrs {
			if holder, known := w.holders[addr]; known && of(holder) {
				found[addr] = s
			}
		}
	}
	return found
}

// awaitTakeover requires that a sound node soon answers for each of the addresses that one can take.
func (w *world) awaitTakeover(held map[netip.Addr]*service) {
	w.Within(takeover, "a takeover", func() error {
		owners, err := w.client.Link().Owners(w.T.Context(), window, slices.Collect(maps.Keys(held))...)
		for addr, s := range held {
			if able := w.able(s); err == nil && len(able) > 0 && !oneOf(able, owners[addr]) {
				err = fmt.Errorf("%s is answered by %v", addr, owners[addr])
			}
		}
		return err
	})
}

// watchSick listens to a node until harmless is called. That fails if the node has announced
// an address which another node held all the while.
func (w *world) watchSick(n *lab.Node) (harmless func() error) {
	others, edits := w.steady(func(holder string) bool { return holder != n.Name }), map[netip.Addr]int{}
	for addr, s := range others {
		edits[addr] = s.edits
	}
	conn, err := w.client.Link().Listen()
	w.Must(err)
	announced, mac := map[netip.Addr]time.Time{}, neighbor.MAC(n.Link().MAC)
	var listening sync.WaitGroup
	listening.Go(func() {
		for frame := make([]byte, 2048); ; {
			size, _, err := conn.ReadFrom(frame)
			if err != nil {
				return
			}
			if p, err := neighbor.Parse(frame[:size]); err == nil && p.Kind == neighbor.Announcement && p.MAC == mac {
				announced[p.Target] = time.Now()
			}
		}
	})
	return func() error {
		conn.Close()
		listening.Wait()
		for addr, when := range announced {
			if s := others[addr]; s != nil && s.edits == edits[addr] {
				return fmt.Errorf("at %s, sick %s announced %s, which is another node's", when.UTC().Format(clock), n.Name, addr)
			}
		}
		return nil
	}
}
