package speaker

import (
	"net/netip"
	"slices"
	"time"

	"github.com/go-kit/log/level"
	corev1 "k8s.io/api/core/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
)

// requests is the moves away from this node that one ConfigMap asks for.
type requests struct {
	name    string
	created time.Time
	moves   []v1alpha1.MoveRequest
}

// follows reports whether the requests were surely made after this node took an address. The API's times have
// whole seconds, and one second is enough for a move and a failover back. A tie therefore leaves the address where it is.
func (r *requests) follows(heldSince time.Time) bool { return heldSince.Before(r.created) }

func newRequestMirror(d *daemon.Daemon, node string, wake kube.Signal) *kube.Mirror[requests] {
	return kube.NewMirror(kube.ConfigMaps.In(d.Client, d.Namespace).Labelled(v1alpha1.LabelMoveRequests), wake, func(cm *corev1.ConfigMap) *requests {
		moves, err := v1alpha1.ParseMoveRequests(cm.Data[v1alpha1.MoveRequestsKey])
		if err != nil {
			level.Warn(d.Logger).Log("msg", "skipping a move request", "configmap", cm.Name, "err", err)
		}
		moves = slices.DeleteFunc(moves, func(r v1alpha1.MoveRequest) bool { return r.From != node })
		if len(moves) == 0 {
			return nil
		}
		return &requests{cm.Name, cm.CreationTimestamp.Time, slices.Clone(moves)}
	})
}

// passRequests gives the announcer each request once, when its ConfigMap is first
// seen, so that none acts twice. A starting speaker sees them all again. It skips
// a request unless it has held the address since before the request was made.
func (l *layer2Component) passRequests(heldSince map[netip.Addr]time.Time) {
	var added []*requests
	for _, c := range l.requests.Changes() {
		switch {
		case c.Old == nil:
			added = append(added, c.New)
		case c.New == nil:
			for _, r := range c.Old.moves {
				l.announcer.CancelMove(c.Old.name, r.Address)
			}
		}
	}
	slices.SortFunc(added, func(a, b *requests) int { return a.created.Compare(b.created) })
	for _, set := range added {
		left := min(time.Until(set.created.Add(v1alpha1.MoveRequestLifetime)), v1alpha1.MoveRequestLifetime)
		if left <= 0 {
			level.Warn(l.Logger).Log("msg", "ignoring move requests that have expired by this node's clock", "created", set.created)
			continue
		}
		for _, r := range set.moves {
			if since, held := heldSince[r.Address]; heldSince == nil || held && set.follows(since) {
				l.announcer.RequestMove(set.name, r.Address, r.To, left)
			}
		}
	}
}
