//go:build soak

package soak

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// outage is a fault of the API server, during which every address must stay answered by its holder.
func (w *world) outage(tolerates activity, mend func()) fault {
	return fault{tolerates, func() {
		if !w.unanswered {
			w.Eventually("addresses to stay where they are without the API server", w.checkHolders)
		}
		mend()
	}}
}

func (w *world) restartAPIServer() fault {
	w.did("API server crash", "")
	w.StopAPIServer()
	return w.outage(0, w.StartAPIServer)
}

// freezeAPIServer lasts, now and then, long enough for the leader to lose its Lease.
func (w *world) freezeAPIServer() fault {
	period := pick(w, time.Second, 4*time.Second, lostLease)
	w.did("frozen API server", "for %v", period)
	thaw := w.FreezeAPIServer()
	time.Sleep(period)
	return w.outage(0, thaw)
}

func (w *world) answerNotFound() fault {
	w.did("API errors", "404 from a proxy")
	before := w.relay.NotFound()
	w.relay.AnswerNotFound()
	return w.outage(churning, func() {
		w.Eventually("a request to be refused", func() error { return labtest.Expect("that", w.relay.NotFound() > before, true) })
		w.relay.Mend()
	})
}

// refuseWrites hits either the Services, or the Leases and the reports.
func (w *world) refuseWrites(tolerated activity) fault {
	refusal := lab.Admission{
		Namespace: pick(w, "app", lab.Namespace), Resources: []string{"*/*"},
		Refuse: pick[int32](w, http.StatusInternalServerError, http.StatusTooManyRequests, http.StatusConflict, http.StatusNotFound),
	}
	w.did("refused writes", "%d in %s", refusal.Refuse, refusal.Namespace)
	hook, remove := w.webhook(refusal)
	// After another fault, no controller may be there to write.
	if tolerated == churning|checking {
		w.createIn(lan)
		w.AwaitWrites(hook, 1)
	}
	return w.outage(churning, remove)
}

func (w *world) webhook(a lab.Admission) (_ *lab.Webhook, remove func()) {
	hook, err := w.ControlPlane.StartWebhook(w.T.Context(), a)
	w.Must(err)
	return hook, func() { w.Must(hook.Close(w.T.Context())) }
}

// restoreEtcd undoes all that the round does from here on. The witness goes back too, and so requires
// that the snapshot's Services have the snapshot's addresses. It takes a settled cluster to know those.
func (w *world) restoreEtcd(tolerated activity) fault {
	if tolerated&checking == 0 {
		return w.restartAPIServer()
	}
	w.settle()
	w.did("etcd restore", "from this moment")
	restore, then := w.SnapshotEtcd(w.witness), map[string]*service{}
	for name, s := range w.services {
		then[name] = new(*s)
	}
	w.churn()
	return fault{churning | checking, func() {
		w.Must(errors.Join(w.witness.Unchanged(), w.witness.Distinct()))
		w.rewind(then)
		w.note("restore")
		restore()
	}}
}

// rewind takes the model back. Only the Services that differ may move, or lose connections.
func (w *world) rewind(then map[string]*service) {
	for _, name := range slices.Sorted(maps.Keys(w.services)) {
		now, old := w.services[name], then[name]
		var err error
		now.addrs, err = w.Ingress(w.T.Context(), name)
		w.Must(err)
		switch {
		case old == nil || !slices.Equal(old.addrs, now.addrs):
			w.release(name)
		case old.edits != now.edits:
			w.setHosts(name, old.hosts)
			old.edits = now.edits
		}
	}
	for name, old := range then {
		if w.services[name] == nil {
			w.mayMove(old)
		}
	}
	w.services = then
}
