package takeover

import (
	"fmt"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berthlb.io/berth/internal/cli/fetch"
	"berthlb.io/berth/internal/cli/migration"
	"berthlb.io/berth/internal/config/manifest"
)

const labelComponent = "app.kubernetes.io/component"

// Manifest is Berth's objects, in the order in which a takeover applies them.
type Manifest struct {
	// support is the accounts, the roles and whatever else does nothing by itself.
	support     []Object
	definitions []Object
	controller  *appsv1.Deployment
	// speaker is nil if Berth is only to allocate.
	speaker *appsv1.DaemonSet
}

// ReadManifest reads berth-metallb.yaml, or another rendering of the chart.
func ReadManifest(file string, r io.Reader) (*Manifest, error) {
	objects, err := manifest.ReadAll(file, r)
	if err != nil {
		return nil, err
	}
	m := &Manifest{}
	for _, o := range objects {
		if err := m.add(o); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	if m.controller == nil {
		return nil, fmt.Errorf("%s has no Deployment of Berth's controller", file)
	}
	if m.controller.Spec.Selector == nil {
		return nil, fmt.Errorf("%s: %s has no selector", file, refOf(m.controller))
	}
	return m, nil
}

func (m *Manifest) add(o *unstructured.Unstructured) (err error) {
	// MetalLB's own manifest has workloads of the same components.
	runs := func(part string) bool {
		return o.GetLabels()[labelComponent] == part && o.GetLabels()["app.kubernetes.io/name"] != "metallb"
	}
	switch kind := o.GetKind(); {
	case kind == namespaces.Kind: // MetalLB's has the labels that a speaker needs.
	case kind == definitions.Kind:
		m.definitions = append(m.definitions, o)
	case kind == deployments.Kind && runs(migration.PartController):
		if m.controller, err = fetch.Convert[appsv1.Deployment](o); err == nil && len(m.controller.Spec.Template.Spec.Containers) == 0 {
			err = fmt.Errorf("%s has no container", refOf(o))
		}
	case kind == daemonSets.Kind && runs(migration.PartSpeaker):
		if m.speaker, err = fetch.Convert[appsv1.DaemonSet](o); err == nil && len(m.speaker.Spec.Template.Spec.Containers) == 0 {
			err = fmt.Errorf("%s has no container", refOf(o))
		}
	case kind == "RoleBinding" || kind == "ClusterRoleBinding":
		var binding *rbacv1.RoleBinding // The two kinds have the same fields.
		binding, err = fetch.Convert[rbacv1.RoleBinding](o)
		m.support = append(m.support, binding)
	default:
		m.support = append(m.support, o)
	}
	return err
}

// Objects returns all but the CRDs, which the way back replaces or leaves.
func (m *Manifest) Objects() []Object {
	all := append(slices.Clone(m.support), m.controller)
	if m.speaker != nil {
		all = append(all, m.speaker)
	}
	return all
}
