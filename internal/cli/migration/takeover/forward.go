package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta2"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/cli/migration"
	"berthlb.io/berth/internal/cli/snapshot"
)

func (t *Takeover) forward() []step {
	steps := []step{
		{name: migration.StepTrial, title: "Pull Berth's images, and try its programs beside MetalLB", run: t.try},
		{name: migration.StepTies, title: "Cut the ties to Helm, Argo CD and MetalLB's webhooks", run: t.cutTies},
		{name: migration.StepController, title: "Switch the controller", run: t.switchController},
	}
	switch {
	case t.Speaker == "":
		return steps
	case t.NodeByNode:
		return append(steps,
			step{name: migration.StepDivide, title: "Label the nodes that run MetalLB's speaker", run: t.divideNodes},
			step{name: migration.StepNodes, title: "Switch the speakers node by node", run: t.switchNodes},
		)
	}
	return append(steps,
		step{name: migration.StepSilence, title: "Record the holders, and silence MetalLB on layer 2", run: t.silence, gap: true},
		step{name: migration.StepStop, title: "Stop MetalLB's speakers", run: t.stopSpeakers, gap: true},
		step{name: migration.StepStart, title: "Start Berth's speakers", run: t.startSpeakers},
		step{name: migration.StepSettle, title: "Wait until they are ready", run: t.awaitSpeakers},
	)
}

// Prepare takes the manifest, and returns the steps that are left. It changes nothing, but has the API server judge the manifest.
// While MetalLB is Untouched, set the Record's Plan and Backup first.
func (t *Takeover) Prepare(ctx context.Context, m *Manifest) (steps []string, err error) {
	if t.Next.Undoes() || t.Next == migration.StepRemove {
		return nil, errors.New(t.Next.Advice())
	}
	if err := m.Carry(t.Namespace, t.Values); err != nil {
		return nil, err
	}
	t.manifest = m
	for _, o := range m.Objects() {
		if !slices.Contains(t.Installed, refOf(o)) {
			t.Installed = append(t.Installed, refOf(o))
		}
	}
	if !t.Untouched() {
		return titles(t.forward(), t.Next), nil
	}
	if _, err := os.Lstat(t.Backup); err == nil && t.Backup != t.ownBackup {
		return nil, fmt.Errorf("%s exists; name a new folder for the backup", t.Backup)
	}
	steps = append([]string{"Save MetalLB's objects, the configuration and the Services in " + t.Backup}, titles(t.forward(), migration.StepTrial)...)
	return steps, t.applyWith(ctx, []string{metav1.DryRunAll}, slices.Concat(m.definitions, m.Objects()))
}

// Run takes the steps that are left. Call Prepare first.
func (t *Takeover) Run(ctx context.Context) error {
	if t.Next == migration.StepFinish {
		return nil
	}
	// This also stores the objects of a manifest that has been mended since the last run.
	if err := t.insist(ctx, func(ctx context.Context) error { return t.save(ctx, cmp.Or(t.Next, migration.StepTrial)) }); err != nil {
		return err
	}
	if t.Untouched() {
		if err := t.insist(ctx, t.writeBackup); err != nil {
			return fmt.Errorf("making the backup: %w", err)
		}
		t.Notef("The backup is in %s.", t.Backup)
	}
	return t.walk(ctx, t.forward(), migration.StepFinish)
}

func (t *Takeover) switchController(ctx context.Context) error {
	old := t.ref(deployments, t.Controller)
	if t.Controller != "" {
		if err := t.patch(ctx, old, `{"spec": {"replicas": 0}}`); err != nil {
			return err
		}
		if err := t.awaitEnd(ctx, "", old); err != nil {
			return err
		}
		if err := t.fence(ctx, &t.manifest.controller.Spec.Template, old, wholeCluster); err != nil {
			return err
		}
	}
	if err := t.apply(ctx, t.manifest.definitions...); err != nil {
		return err
	}
	if err := t.setBothFamilies(ctx); err != nil {
		return err
	}
	if err := t.apply(ctx, t.manifest.controller); err != nil {
		return err
	}
	return t.await(ctx, func() error { return t.adopted(ctx) })
}

// patchBothFamilies removes the field if the value is nil.
func (t *Takeover) patchBothFamilies(ctx context.Context, peer string, value *bool) error {
	return t.patch(ctx, t.ref(peers, peer), `{"spec": {"dualStackAddressFamily": %s}}`, asJSON(value))
}

// setBothFamilies reads the result, because the API server drops the field until it serves the new CRD.
func (t *Takeover) setBothFamilies(ctx context.Context) error {
	for _, name := range t.BothFamilies {
		r := t.ref(peers, name)
		err := t.await(ctx, func() error {
			if err := t.patchBothFamilies(ctx, name, new(true)); err != nil {
				return err
			}
			peer, err := get[v1beta2.BGPPeer](ctx, t.Client, r)
			if err == nil && !peer.Spec.DualStackAddressFamily {
				return pendingf("%s does not keep dualStackAddressFamily", r)
			}
			return unlessGone(err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// adopted checks that Berth's controller leads, and has taken up every address.
func (t *Takeover) adopted(ctx context.Context) error {
	if err := t.podsAre(ctx, refOf(t.manifest.controller), "", anyReady); err != nil {
		return err
	}
	cluster, err := t.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if cluster.Leader() == "" {
		return pendingf("no controller of Berth's leads")
	}
	for _, key := range cluster.Keys() {
		if len(cluster.Served(key).Addrs) > 0 && cluster.Reported(key, v1alpha1.ConditionAllocated).Reason == snapshot.Unreported {
			return pendingf("Berth's controller has not reported on Service %s", key)
		}
	}
	return nil
}
