package speaker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/object"
)

const (
	// renewalRetry, or up to twice that, is the pause after a failed renewal.
	renewalRetry = time.Second
	// confirmDelay, or up to twice that, lets a drained node start watching the Leases before it is answered.
	confirmDelay = time.Second
	// maxOutdatedReason bounds the annotation, since a webhook can answer with any text.
	maxOutdatedReason = 1024
)

// heartbeat renews the Lease that makes this node's reports count. It does not use
// the outbox, because it must get through when the writes in there do not.
type heartbeat struct {
	leases kube.Resource[*coordinationv1.Lease]
	node   string
	logger log.Logger
	// outdated returns why a report cannot be corrected or withdrawn, or nil.
	outdated func() error
	// wake is raised when that or the Node may have changed.
	wake kube.Signal
	// hasNode is false until the cluster is in view, and while the Node is gone. The
	// controller then deletes the Lease, and it must stay deleted.
	hasNode atomic.Bool
	// terminating says that only a finalizer keeps the Node. It may still be the last
	// that announces, so its Lease is renewed for as long as that exists.
	terminating atomic.Bool
	// asked says that the next renewal is to come early.
	asked atomic.Bool
}

// leaseName returns the name of a node's Lease.
func leaseName(node string) string { return object.DerivedName("berth-speaker-", node) }

// setNode takes this speaker's Node, or nil if there is none.
func (h *heartbeat) setNode(n *node) {
	has := n != nil
	h.terminating.Store(n.deleted())
	if h.hasNode.Swap(has) != has {
		h.wake.Raise()
	}
}

// confirm renews the Lease soon. A drained node withdraws its routes only for a speaker that it has heard from since.
func (h *heartbeat) confirm() {
	time.AfterFunc(wait.Jitter(confirmDelay, 1), func() {
		h.asked.Store(true)
		h.wake.Raise()
	})
}

// run renews the Lease until ctx ends. It then leaves it to expire, so that a restart changes nothing.
func (h *heartbeat) run(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		if !h.hasNode.Load() {
			h.await(ctx, nil, h.hasNode.Load)
			continue
		}
		h.asked.Store(false)
		next, outdated := time.After(v1alpha1.HeartbeatInterval), h.outdated()
		err := h.renew(ctx, outdated)
		switch {
		case err == nil && failing:
			level.Info(h.logger).Log("msg", "renewing the Lease again")
		case err != nil && !failing && ctx.Err() == nil:
			level.Warn(h.logger).Log("msg", "cannot renew the Lease; retrying", "lease", leaseName(h.node), "err", err)
		}
		if failing = err != nil; failing {
			kube.Sleep(ctx, wait.Jitter(renewalRetry, 1))
			continue
		}
		h.await(ctx, next, func() bool { return !h.hasNode.Load() || h.asked.Load() || (h.outdated() == nil) != (outdated == nil) })
	}
}

// await returns at the deadline, or earlier once done is true.
func (h *heartbeat) await(ctx context.Context, deadline <-chan time.Time, done func() bool) {
	for !done() {
		select {
		case <-h.wake:
		case <-deadline:
			return
		case <-ctx.Done():
			return
		}
	}
}

// leasePatch sets all that a speaker puts into its Lease. It names no resource
// version, so it needs no read and works after a restore of etcd.
type leasePatch struct {
	Metadata struct {
		object.PatchMeta
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec coordinationv1.LeaseSpec `json:"spec"`
}

func (h *heartbeat) renew(ctx context.Context, outdated error) error {
	// A request that is lost must leave time for another within the Lease's lifetime.
	ctx, cancel := context.WithTimeout(ctx, v1alpha1.HeartbeatInterval)
	defer cancel()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName(h.node), Labels: map[string]string{v1alpha1.LabelSpeaker: "true"}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &h.node, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(v1alpha1.HeartbeatLifetime / time.Second)),
		},
	}
	var reason *string
	if outdated != nil {
		reason = new(object.Truncate(outdated.Error(), maxOutdatedReason))
		lease.Annotations = map[string]string{v1alpha1.AnnotationReportsOutdated: *reason}
	}
	patch := leasePatch{Spec: lease.Spec}
	patch.Metadata.Labels, patch.Metadata.Annotations = lease.Labels, map[string]*string{v1alpha1.AnnotationReportsOutdated: reason}
	err := h.leases.Patch(ctx, lease.Name, kube.MergePatch(patch))
	switch {
	case !apierrors.IsNotFound(err):
		return err
	case h.terminating.Load():
		return nil
	}
	return h.leases.Create(ctx, lease)
}
