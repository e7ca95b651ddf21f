package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/cli/migration"
	"berthlb.io/berth/internal/config/installation"
	"berthlb.io/berth/internal/config/store"
	"berthlb.io/berth/internal/kube/keep"
)

func (t *Takeover) back() []step {
	if t.Next == migration.StepUndoTrial {
		return []step{{name: migration.StepUndoTrial, title: "Remove Berth's trial and roles", run: t.removeInstalled}}
	}
	speakers := step{name: migration.StepUndoSpeakers, title: "Switch the speakers back", run: t.undoTogether, gap: true}
	switch {
	case t.Speaker == "":
		speakers.run, speakers.gap = func(context.Context) error { return nil }, false
	case t.NodeByNode:
		speakers.run, speakers.gap = t.undoNodes, false
	}
	return []step{
		speakers,
		{name: migration.StepUndoController, title: "Remove Berth's controller and roles", run: t.removeBerth},
		{name: migration.StepUndoTies, title: "Restore MetalLB's CRDs, webhooks, Helm release and controller", run: t.mendTies},
	}
}

// PrepareUndo returns the steps of the way back that are left. It changes nothing. Call it after Load.
func (t *Takeover) PrepareUndo(ctx context.Context, acceptWarnings bool) ([]string, error) {
	switch {
	case t.Next == migration.StepRemove:
		return nil, errors.New(t.Next.Advice())
	case t.Next == migration.StepUndoRecord:
		return nil, nil
	case t.Untouched(), t.Next == migration.StepUndoTrial:
		t.Next = migration.StepUndoTrial
		return titles(t.back(), t.Next), nil
	case !t.Next.Undoes():
		if !acceptWarnings {
			if err := t.checkConfiguration(ctx); err != nil {
				return nil, err
			}
		}
		t.Next = migration.StepUndoSpeakers
	}
	return titles(t.back(), t.Next), t.readBackup(ctx)
}

func (t *Takeover) checkConfiguration(ctx context.Context) error {
	cluster, err := t.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if objects := migration.Unreadable(cluster, t.Plan); len(objects) > 0 {
		return fmt.Errorf("MetalLB would announce nothing while it has these objects. Mend or delete them, or give --accept-warnings:\n  %s", strings.Join(objects, "\n  "))
	}
	return nil
}

// accepted fails if MetalLB says that it refuses its configuration. Old versions say nothing.
func (t *Takeover) accepted(ctx context.Context) error {
	states, err := list[v1beta1.ConfigurationState](ctx, t.Client, configurationStates.in(t.Namespace), metav1.ListOptions{})
	for _, s := range states {
		if s.Status.Result == "Invalid" && len(s.OwnerReferences) > 0 {
			return stuckf("MetalLB is back, but its %s refuses the configuration: %s", s.Name, s.Status.ErrorSummary)
		}
	}
	return err
}

// Undo goes back to MetalLB, from any point. Call PrepareUndo first.
func (t *Takeover) Undo(ctx context.Context) error {
	if t.Next != migration.StepUndoRecord {
		if err := t.insist(ctx, func(ctx context.Context) error { return t.save(ctx, t.Next) }); err != nil {
			return err
		}
		if err := t.walk(ctx, t.back(), migration.StepUndoRecord); err != nil {
			return err
		}
	}
	if err := t.insist(ctx, t.forget); err != nil || t.backup == nil {
		return err
	}
	return t.await(ctx, func() error { return t.accepted(ctx) })
}

func (t *Takeover) forget(ctx context.Context) error {
	err := t.delete(ctx, t.refs(configMaps, v1alpha1.HoldersConfigMap, installation.MigrationConfigMap)...)
	if err == nil {
		t.Next = ""
	}
	return err
}

func (t *Takeover) installed(kind ref) []ref {
	return slices.DeleteFunc(slices.Clone(t.Installed), func(r ref) bool { return r.TypeMeta != kind.TypeMeta })
}

// deleteStatuses is for the time between the two programs' speakers. MetalLB would leave those of other nodes in place.
func (t *Takeover) deleteStatuses(ctx context.Context) error {
	for _, kind := range statuses {
		if err := t.deleteAll(ctx, "", kind.in(t.Namespace)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Takeover) removeInstalled(ctx context.Context) error {
	if err := t.endTrial(ctx); err != nil {
		return err
	}
	if err := t.remove(ctx, t.installed(deployments)...); err != nil {
		return err
	}
	return t.delete(ctx, t.Installed...)
}

func (t *Takeover) removeBerth(ctx context.Context) error {
	if err := t.removeInstalled(ctx); err != nil {
		return err
	}
	leases := kind("coordination.k8s.io/v1", "Lease").in(t.Namespace)
	state := append(t.refs(configMaps, installation.FreedConfigMap, v1alpha1.OccupiedConfigMap), leases.named(installation.Lease),
		kind(admissionAPI, "ValidatingAdmissionPolicyBinding").named(keep.Name), kind(admissionAPI, "ValidatingAdmissionPolicy").named(keep.Name))
	if err := t.delete(ctx, state...); err != nil {
		return err
	}
	err := errors.Join(
		t.unmark(ctx),
		t.deleteAll(ctx, store.Label, configMaps.in(t.Namespace), secrets.in(t.Namespace)),
		t.deleteAll(ctx, v1alpha1.LabelSpeaker, leases),
		t.deleteAll(ctx, "", kind(v1alpha1.GroupVersion.String(), "SpeakerStatus").in(t.Namespace)),
	)
	for _, name := range t.BothFamilies {
		err = errors.Join(err, t.patchBothFamilies(ctx, name, nil))
	}
	return errors.Join(err, t.removeDefinitions(ctx))
}

// removeDefinitions deletes the CRDs that only a later MetalLB has, because Helm refuses to install one that exists.
// One that holds configuration stays.
func (t *Takeover) removeDefinitions(ctx context.Context) error {
	for _, kind := range slices.Concat(statuses, configuration) {
		plural, _ := meta.UnsafeGuessKindToResource(kind.GroupVersionKind())
		crd := definitions.named(plural.GroupResource().String())
		if len(t.backup.named(crd.Name)) > 0 {
			continue
		}
		objects, err := t.list(ctx, kind, "")
		if err == nil && (len(objects) == 0 || slices.Contains(statuses, kind)) {
			err = errors.Join(t.unkeep(ctx, crd), t.delete(ctx, crd))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
