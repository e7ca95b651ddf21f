package speaker

import (
	"context"
	"iter"
	"maps"
	"sync"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	announcestatus "berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/inventory"
)

const (
	// othersTimeout bounds the wait for the lists, which take milliseconds unless the
	// API server is down. Every node is then taken to have a speaker, unconfirmed.
	othersTimeout = 500 * time.Millisecond
	// othersLinger keeps the watches open, so that each Pod of a rolling update does not cause new lists.
	othersLinger = time.Minute
)

// otherSpeakers follows the other nodes' SpeakerStatuses and Leases, which show who has a
// speaker and is healthy. Only a node that is not eligible itself, or whose routes rest on a neighbour's failure, needs them.
// If all nodes always watched them, each write would be sent to every node.
type otherSpeakers struct {
	shared
	// mirror and leases are nil while nothing is followed.
	mirror  *kube.Mirror[v1alpha1.SpeakerReport]
	leases  *kube.Mirror[announcestatus.Heartbeat]
	cancel  context.CancelFunc
	running sync.WaitGroup

	startedAt, neededAt time.Time
	// synced says that the reports have been listed. Waited is true once the Leases have too, or othersTimeout has passed.
	synced, waited bool

	// reports is nil while they are unknown.
	reports map[string]v1alpha1.SpeakerReport
	// restartEnd is when a router next stops waiting for a speaker. No event marks that.
	restartEnd time.Time
	timer      *time.Timer

	liveness liveness
	// drainedAt is when this node was last drained. A renewal from before then proves nothing.
	drainedAt time.Time
	// presence has the speakers that are not known to run.
	presence map[string]presence
}

// ready starts following if need be, and reports whether there is no more to wait for.
func (o *otherSpeakers) ready() bool {
	if o.mirror != nil {
		return o.waited
	}
	o.mirror = kube.NewMirror(kube.SpeakerStatuses.In(o.Client, o.Namespace), o.wake, func(s *v1alpha1.SpeakerStatus) *v1alpha1.SpeakerReport {
		report := &v1alpha1.SpeakerReport{Handicaps: s.Status.Handicaps, Lease: s.Status.Lease}
		if d := s.Status.Dataplane; d != nil {
			report.Dataplane = &v1alpha1.DataplaneStatus{Steering: d.Steering}
		}
		for _, p := range s.Status.Peers {
			report.Peers = append(report.Peers, v1alpha1.PeerStatus{Name: p.Name, RouterID: p.RouterID, State: p.State, Since: p.Since, Families: p.Families, BFD: p.BFD})
		}
		return report
	})
	o.leases = kube.NewMirror(kube.Leases.In(o.Client, o.Namespace).Labelled(v1alpha1.LabelSpeaker), o.wake, announcestatus.HeartbeatOf)
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel, o.startedAt, o.liveness = cancel, time.Now(), liveness{self: o.options.node}
	o.timer = time.AfterFunc(othersTimeout, o.wake.Raise)
	watchers := kube.Watchers{o.mirror, o.leases}
	o.running.Go(func() { watchers.Run(ctx) })
	return false
}

// update reports whether what is known has changed.
func (o *otherSpeakers) update(needed bool) (changed bool) {
	now := time.Now()
	if needed {
		o.neededAt = now
	} else if now.Sub(o.neededAt) > othersLinger {
		o.stop()
	}
	if o.mirror == nil {
		return false
	}
	waited := o.mirror.Synced() && o.leases.Synced() || now.Sub(o.startedAt) >= othersTimeout
	changed, o.waited = o.updateReports(now) || waited != o.waited, waited
	presence, next := o.judgeLeases(now)
	changed, o.presence = changed || !maps.Equal(presence, o.presence), presence
	// The timer is set each time, because it fires early if the clock has been set back.
	if next = kube.Earliest(next, o.restartEnd); o.waited && !next.IsZero() {
		o.timer.Reset(next.Sub(now))
	}
	return changed
}

func (o *otherSpeakers) updateReports(now time.Time) (changed bool) {
	synced := o.mirror.Synced()
	known, expired := synced && !o.mirror.Absent(), !o.restartEnd.IsZero() && !now.Before(o.restartEnd)
	if len(o.mirror.Changes()) == 0 && synced == o.synced && known == (o.reports != nil) && !expired {
		return false
	}
	o.synced, o.reports, o.restartEnd = synced, nil, time.Time{}
	if known {
		o.reports = map[string]v1alpha1.SpeakerReport{}
		for key, report := range o.mirror.All() {
			o.reports[key.Name] = *report
		}
		o.restartEnd = inventory.ExpireRestarts(o.reports, now)
	}
	return true
}

// judgeLeases returns the speakers that are not known to run, and when that next changes by itself.
func (o *otherSpeakers) judgeLeases(now time.Time) (doubted map[string]presence, next time.Time) {
	for _, change := range o.leases.Changes() {
		if change.New != nil {
			o.liveness.note(change.Old, change.New, now)
		} else {
			delete(o.liveness.heard, change.Old.Node)
		}
	}
	doubted = map[string]presence{}
	for node, report := range o.reports {
		// A speaker whose report names no Lease sends no heartbeats.
		if report.Lease == "" || node == o.options.node {
			continue
		}
		p, until := o.liveness.of(node, o.drainedAt, now)
		if next = kube.Earliest(next, until); p != running {
			doubted[node] = p
		}
	}
	return doubted, next
}

func (o *otherSpeakers) stop() {
	if o.mirror != nil {
		o.cancel()
		o.running.Wait()
		o.timer.Stop()
	}
	o.mirror, o.leases, o.reports, o.presence = nil, nil, nil, nil
	o.synced, o.waited, o.restartEnd = false, false, time.Time{}
}

// withReports yields the nodes, with what is known of their speakers. It works that out once for each node.
func (o *otherSpeakers) withReports(nodes *kube.Mirror[node]) iter.Seq[*eligibility.Node] {
	var all []*eligibility.Node
	return func(yield func(*eligibility.Node) bool) {
		if all == nil {
			for n := range nodes.Values() {
				all = append(all, o.withReport(n.Node))
			}
		}
		for _, n := range all {
			if !yield(n) {
				return
			}
		}
	}
}

func (o *otherSpeakers) withReport(n eligibility.Node) *eligibility.Node {
	if o.reports != nil {
		n = inventory.WithSpeaker(n, o.reports)
	}
	if o.presence[n.Name] == gone {
		return n.WithSpeakerGone()
	}
	n.Unconfirmed = !o.synced || o.presence[n.Name] == unconfirmed
	return &n
}
