package speaker

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
)

// writesAtOnce is low because every node has a speaker, and the controller's writes matter more.
const writesAtOnce = 4

// writers is all that tells the API what this speaker does. The event loop decides
// what to write, and the outbox sends it.
type writers struct {
	client *kube.Client
	outbox *kube.Outbox
	// wake is raised when a mirror of the Services' status objects has changes.
	wake kube.Signal

	layer2, bgp *statusWriter
	report      *reportWriter
	heartbeat   *heartbeat
	burst       burst

	// history is the history of etcd in which the writes in the outbox were decided.
	history atomic.Pointer[context.Context]
}

func newWriters(d *daemon.Daemon, node string, turn kube.Signal) *writers {
	outbox, wake := kube.NewOutbox(d.Client, "metallb-speaker", node), kube.NewSignal()
	w := &writers{
		client: d.Client, outbox: outbox, wake: wake,
		layer2: newStatusWriter(layer2Statuses(d, node), node, outbox, wake),
		bgp:    newStatusWriter(bgpStatuses(d, node), node, outbox, wake),
		report: newReportWriter(d, node, outbox, turn),
	}
	outbox.Troubled = kube.NewSignal()
	w.heartbeat = &heartbeat{leases: kube.Leases.In(d.Client, d.Namespace), node: node, logger: d.Logger, outdated: w.outdated, wake: outbox.Troubled}
	w.history.Store(new(d.Client.History()))
	return w
}

// outdated returns why one of this node's reports cannot be corrected or withdrawn, or nil. Any goroutine may call it.
func (w *writers) outdated() error {
	return cmp.Or(w.outbox.Failure(w.layer2.kind.name), w.outbox.Failure(w.bgp.kind.name), w.outbox.Failure(laterReport))
}

// send runs the outbox until ctx ends. After a restore of etcd it sends nothing
// until every write has been decided again.
func (w *writers) send(ctx context.Context) {
	w.outbox.Run(ctx, writesAtOnce, func() bool { return (*w.history.Load()).Err() == nil })
}

// note takes in the parts of an update that affect all writes.
func (w *writers) note(u update, self *node) {
	w.report.hasNode = !self.deleted()
	w.heartbeat.setNode(self)
	if u.newServices > 0 {
		w.outbox.Defer(w.burst.note(u.newServices, time.Now()))
	}
}

// reconcile brings the outbox up to date. ClusterIn reports whether the view of the
// cluster, from which the components have made their reports, belongs to a history.
func (w *writers) reconcile(clusterIn func(context.Context) bool) {
	w.report.reconcile()
	w.reconcileStatuses(clusterIn)
}

// reconcileStatuses is reconcile for the time between turns, in which the node's own report cannot change.
func (w *writers) reconcileStatuses(clusterIn func(context.Context) bool) {
	w.layer2.reconcile()
	w.bgp.reconcile()
	if h := w.client.History(); clusterIn(h) && w.layer2.mirror.History() == h && w.bgp.mirror.History() == h && w.report.mirror.History() == h {
		w.history.Store(&h)
	}
}

// A burst is burstServices new Services with no pause of burstPause. First reports
// and Events then wait, for at most burstLimit, and leave the API server to the
// controller's allocations.
const (
	burstServices = 50
	burstPause    = 300 * time.Millisecond
	burstLimit    = time.Minute
)

// burst detects one.
type burst struct {
	services  int
	from, end time.Time
}

// note counts Services that have just got an address. It returns when the burst
// ends unless more come, or the zero time if there is none.
func (r *burst) note(services int, now time.Time) time.Time {
	if now.After(r.end) {
		r.services, r.from = 0, now
	}
	r.services, r.end = r.services+services, now.Add(burstPause)
	switch limit := r.from.Add(burstLimit); {
	case r.services < burstServices:
		return time.Time{}
	case limit.Before(r.end):
		return limit
	}
	return r.end
}
