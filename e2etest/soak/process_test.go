//go:build soak

package soak

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// end stops or kills processes, and returns how to start them again.
func (w *world) end(what string, processes ...*lab.Process) (start func()) {
	for _, p := range processes {
		if w.IntN(2) == 0 {
			w.did(what+" crash", "%s", p.Name)
			p.Kill()
		} else {
			w.did(what+" stop", "%s", p.Name)
			w.Stop(p)
		}
	}
	return func() {
		for _, p := range processes {
			w.Must(p.Start())
		}
	}
}

func (w *world) restartSpeakers() fault {
	nodes := slices.Clone(w.mortal())
	w.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	nodes = nodes[:1+w.IntN(len(nodes))]
	var speakers []*lab.Process
	for _, n := range nodes {
		speakers = append(speakers, n.Speaker)
	}
	began, start := time.Now(), w.end("speaker", speakers...)
	w.losingReleases = w.losingReleases || len(speakers) >= releasers
	if len(speakers) == len(w.nodes) {
		w.did("cold start of all speakers", "")
		w.unanswered = true
	} else {
		w.Eventually("the other speakers to stand in", w.checkHolders)
	}
	return fault{churning, func() {
		start()
		// A speaker cannot return before the API server does, and a busy machine may take longer than the grace to start that.
		if time.Since(began) > graceToReturn {
			w.did("absence beyond the grace", "")
			for _, n := range nodes {
				w.mayLeave(n)
			}
		}
		w.unanswered = false
	}}
}

// graceToReturn is how long addresses wait for an absent speaker, less the time that one takes to start.
const graceToReturn = 25 * time.Second

// leader returns the controller that holds the Lease.
func (w *world) leader() (leader *lab.Process) {
	w.Eventually("a leader", func() error {
		lease, err := w.Kube.CoordinationV1().Leases(lab.Namespace).Get(w.T.Context(), "berth-controller", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if leader = w.controllers[ptr.Deref(lease.Spec.HolderIdentity, "")]; leader == nil {
			return errors.New("the Lease is free")
		}
		return nil
	})
	return leader
}

func (w *world) restartControllers() fault {
	leader, standby := w.leader(), w.controllers["a"]
	if standby == leader {
		standby = w.controllers["b"]
	}
	switch kind := w.IntN(4); {
	case w.sparing || kind == 0:
		return fault{churning | checking, w.end("standby", standby)}
	case kind == 1:
		w.did("cold start of both controllers", "")
		return fault{churning, w.end("controller", standby, leader)}
	}
	return fault{churning | checking, w.end("leader", leader)}
}

// lostLease is how long a frozen leader takes to be replaced, and a little more.
const lostLease = 9 * time.Second

func (w *world) freezeLeader() fault {
	p, f, thaw := w.leader(), fault{tolerates: churning}, time.Now()
	w.did("frozen leader", "%s", p.Name)
	w.Must(p.Freeze())
	if !w.sparing {
		f.tolerates, thaw = churning|checking, thaw.Add(lostLease)
	}
	f.mend = func() {
		time.Sleep(time.Until(thaw))
		w.Must(p.Thaw())
	}
	return f
}

func (w *world) restartRouter() fault {
	w.did("router crash", "")
	w.Must(w.router.Restart(w.T.Context()))
	return fault{churning | checking, func() {}}
}

// reinstate gives the Lease back to the spared controller, which may have lost it with the API server.
func (w *world) reinstate(spared *lab.Process) {
	if leader := w.leader(); leader != spared {
		w.Stop(leader)
		w.Eventually("the spared controller to lead", func() error { return labtest.Expect("the leader", w.leader().Name, spared.Name) })
		w.Must(leader.Start())
	}
}
