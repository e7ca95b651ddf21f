package takeover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/cli/migration"
)

// This file switches all speakers together, as layer 2 needs: the two programs cannot agree on who holds an address.

const (
	// deafTime is how long MetalLB may take to give up its first address, and stallTime to give up the next.
	deafTime, stallTime = 20 * time.Second, 3 * time.Second
	// silenceTime is for the speakers that have no status object to show their silence with.
	silenceTime = time.Second
	// startTime is how long MetalLB's speakers wait for each other on the way back, and joinTime covers their finding each other.
	startTime, joinTime = 30 * time.Second, 3 * time.Second
)

var errDeaf = errors.New("MetalLB goes on announcing without its L2Advertisements, so it runs on an earlier configuration; " +
	"its speakers' logs name the invalid object. The advertisements are as they were")

// RecordHolders stores who holds each address, for Berth's first speakers.
func (t *Takeover) RecordHolders(ctx context.Context) error {
	holders, err := t.ReadHolders(ctx)
	if err != nil {
		return err
	}
	// It counts from its creation.
	if err := t.delete(ctx, t.ref(configMaps, v1alpha1.HoldersConfigMap)); err != nil {
		return err
	}
	return t.apply(ctx, t.configMap(v1alpha1.HoldersConfigMap, holders))
}

func (t *Takeover) silence(ctx context.Context) error {
	all, err := t.advertisements(ctx)
	if err == nil && !slices.ContainsFunc(all, isParked) {
		err = t.RecordHolders(ctx)
	}
	if err != nil || len(all) == 0 {
		return err
	}
	// It counts Services, because Berth's controller may delete a Service's second report meanwhile.
	count := func() (int, error) {
		found, err := t.list(ctx, layer2Statuses.in(t.Namespace), "")
		services := map[string]bool{}
		for _, o := range found {
			services[o.GetLabels()[v1beta1.LabelServiceNamespace]+"/"+cmp.Or(o.GetLabels()[v1beta1.LabelServiceName], o.GetName())] = true
		}
		return len(services), err
	}
	left, err := count()
	if err == nil {
		err = t.setParked(ctx, true)
	}
	if err != nil {
		return t.unparkAfter(ctx, err)
	}
	for first, limit := left, time.Now().Add(deafTime); left > 0; {
		switch now, err := count(); {
		case err != nil:
			return err
		case now < left:
			left, limit = now, time.Now().Add(stallTime)
		case time.Now().Before(limit):
			time.Sleep(pollPause)
		case left == first:
			return t.unparkAfter(ctx, errDeaf)
		default:
			return nil // Those that are left are of no running speaker.
		}
	}
	return sleep(ctx, silenceTime)
}

// unparkAfter lets MetalLB announce again, unless the step is about to be tried again.
func (t *Takeover) unparkAfter(ctx context.Context, err error) error {
	if transient(err) {
		return err
	}
	return errors.Join(err, t.setParked(ctx, false))
}

func (t *Takeover) stopSpeakers(ctx context.Context) error {
	for _, r := range t.metalLBSpeakers() {
		if err := t.patch(ctx, r, `{"spec": {"template": {"spec": {"nodeSelector": {%s: "true"}}}}}`, asJSON(migration.StoppedLabel)); err != nil {
			return err
		}
	}
	return t.awaitEnd(ctx, "", t.metalLBSpeakers()...)
}

func (t *Takeover) startSpeakers(ctx context.Context) error {
	if err := t.setParked(ctx, false); err != nil {
		return err
	}
	if err := t.fence(ctx, &t.manifest.speaker.Spec.Template, t.ref(daemonSets, t.Speaker), wholeCluster); err != nil {
		return err
	}
	return t.apply(ctx, t.manifest.speaker)
}

func (t *Takeover) awaitSpeakers(ctx context.Context) error {
	speaker := refOf(t.manifest.speaker)
	return t.await(ctx, func() error {
		return t.everywhere(ctx, speaker, func(p *corev1.Pod) error { return anyReady(speaker, []*corev1.Pod{p}) })
	})
}

// undoTogether leaves MetalLB's speakers alone if they have never been stopped.
func (t *Takeover) undoTogether(ctx context.Context) error {
	old := t.ref(daemonSets, t.Speaker)
	live, err := get[workload](ctx, t.Client, old)
	if unlessGone(err) != nil {
		return err
	}
	if live == nil || live.Spec.Template.Spec.NodeSelector[migration.StoppedLabel] != "" {
		if err := t.replaceSpeakers(ctx); err != nil {
			return err
		}
	}
	if err := t.restore(ctx, t.backup.of(daemonSets)); err != nil {
		return err
	}
	if all, err := t.advertisements(ctx); err != nil {
		return err
	} else if slices.ContainsFunc(all, isParked) {
		if err := t.awaitGossip(ctx, old); err != nil {
			return err
		}
	}
	return t.setParked(ctx, false)
}

// replaceSpeakers stops Berth's, and makes ready for MetalLB's.
func (t *Takeover) replaceSpeakers(ctx context.Context) error {
	for _, r := range t.installed(daemonSets) {
		if err := t.startRemoving(ctx, r); err != nil {
			return err
		}
	}
	if err := t.awaitEnd(ctx, "", t.installed(daemonSets)...); err != nil {
		return err
	}
	if err := t.deleteStatuses(ctx); err != nil {
		return err
	}
	return t.setParked(ctx, true)
}

// awaitGossip waits until MetalLB's speakers know each other. A speaker that is late only takes its own addresses later.
func (t *Takeover) awaitGossip(ctx context.Context, speaker ref) error {
	start := time.Now()
	err := t.await(ctx, func() error {
		if time.Since(start) > startTime {
			return nil
		}
		return t.everywhere(ctx, speaker, func(p *corev1.Pod) error {
			if p.Status.Phase != corev1.PodRunning || p.DeletionTimestamp != nil {
				return pendingf("Pod %s does not run%s", p.Name, troubleOf(p))
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return sleep(ctx, joinTime)
}
