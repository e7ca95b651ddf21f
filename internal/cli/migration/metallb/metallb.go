// Package metallb reads an installation of MetalLB, for package migration to judge.
package metallb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/internal/cli/fetch"
	"berthlb.io/berth/internal/cli/migration"
	"berthlb.io/berth/internal/config/installation"
)

const group = migration.Group

// ErrAbsent says that the cluster has no MetalLB.
var ErrAbsent = errors.New("no Deployment or DaemonSet of the cluster is MetalLB's controller or speaker")

// reader keeps its first error, and then reads no more.
type reader struct {
	ctx    context.Context
	client dynamic.Interface
	err    error
	*migration.Installation
}

// Read finds MetalLB in a namespace, or if that is empty wherever it runs. It only lists.
func Read(ctx context.Context, client dynamic.Interface, namespace string) (*migration.Installation, error) {
	r := &reader{ctx: ctx, client: client, Installation: &migration.Installation{
		ConfigMaps: map[string]map[string]string{}, Secrets: map[string]migration.Secret{}, Definitions: map[string]migration.Definition{},
		InvalidStates: map[string]string{}, Queries: map[string][]string{},
	}}
	if err := r.findWorkloads(namespace); err != nil {
		return nil, err
	}
	r.readNamespace()
	r.readAPI()
	r.readMonitoring()
	optional(r, "frrconfigurations.v1beta1.frrk8s.metallb.io", "", func(o *metav1.PartialObjectMetadata) {
		if !strings.HasPrefix(o.Name, "metallb-") {
			r.FRRConfigurations = append(r.FRRConfigurations, o.Namespace+"/"+o.Name)
		}
	})
	return r.Installation, r.err
}

// each visits the objects of a resource, which is written as resource.version.group.
func each[T any](r *reader, resource, namespace string, visit func(*T)) error {
	gvr, _ := schema.ParseResourceArg(resource)
	if err := fetch.Each(r.ctx, r.client.Resource(*gvr).Namespace(namespace), metav1.ListOptions{}, visit); err != nil {
		return fmt.Errorf("listing %s: %w", gvr.GroupResource(), err)
	}
	return nil
}

func required[T any](r *reader, resource, namespace string, visit func(*T)) {
	if r.err == nil {
		r.err = each(r, resource, namespace, visit)
	}
}

// optional is for a kind that may have no CRD, and whose refusal only leaves a gap in the report.
func optional[T any](r *reader, resource, namespace string, visit func(*T)) {
	if r.err != nil {
		return
	}
	switch err := each(r, resource, namespace, visit); {
	case apierrors.IsForbidden(err):
		name, _, _ := strings.Cut(resource, ".")
		r.Refused = append(r.Refused, name)
	case !apierrors.IsNotFound(err):
		r.err = err
	}
}

func (r *reader) findWorkloads(namespace string) error {
	found := map[string]map[string]*migration.Workload{}
	for _, resource := range []string{"deployments.v1.apps", "daemonsets.v1.apps"} {
		required(r, resource, "", func(w *migration.Workload) {
			switch part := w.Part(); {
			case w.Name == "berth-controller":
				r.OtherBerths = append(r.OtherBerths, w.Namespace)
			case part == migration.PartFRRK8s:
				r.FRRK8s = w
			case part != "" && found[w.Namespace] == nil:
				found[w.Namespace] = map[string]*migration.Workload{part: w}
			case part != "":
				found[w.Namespace][part] = w
			}
		})
	}
	if r.err != nil {
		return r.err
	}
	namespaces := slices.Sorted(maps.Keys(found))
	if namespace == "" && len(namespaces) == 1 {
		namespace = namespaces[0]
	}
	r.Namespace = cmp.Or(namespace, installation.DefaultNamespace)
	own := func(namespace string) bool { return namespace == r.Namespace }
	r.OtherMetalLBs, r.OtherBerths = slices.DeleteFunc(slices.Clone(namespaces), own), slices.DeleteFunc(r.OtherBerths, own)
	r.Controller, r.Speaker = found[r.Namespace][migration.PartController], found[r.Namespace][migration.PartSpeaker]
	switch {
	case len(found) == 0:
		return ErrAbsent
	case found[r.Namespace] == nil:
		return fmt.Errorf("namespace %s has no MetalLB; choose %s with --berth-namespace", r.Namespace, strings.Join(namespaces, " or "))
	}
	return nil
}

func (r *reader) readNamespace() {
	required(r, "pods.v1.", r.Namespace, func(pod *corev1.Pod) {
		if r.Speaker != nil && metav1.IsControlledBy(pod, r.Speaker) {
			r.SpeakerPods = append(r.SpeakerPods, pod)
		}
	})
	optional(r, "networkpolicies.v1.networking.k8s.io", r.Namespace, func(p *networkingv1.NetworkPolicy) { r.NetworkPolicies = append(r.NetworkPolicies, p) })
	optional(r, "endpointslices.v1.discovery.k8s.io", metav1.NamespaceDefault, func(s *discoveryv1.EndpointSlice) {
		if s.Labels[discoveryv1.LabelServiceName] == "kubernetes" && len(s.Ports) > 0 {
			r.APIPort = ptr.Deref(s.Ports[0].Port, 0)
		}
	})
	required(r, "configmaps.v1.", r.Namespace, func(cm *corev1.ConfigMap) { r.ConfigMaps[cm.Name] = cm.Data })
	required(r, "secrets.v1.", r.Namespace, func(s *corev1.Secret) {
		outline := migration.Secret{Type: s.Type, Sizes: map[string]int{}}
		for key, value := range s.Data {
			outline.Sizes[key] = len(value)
		}
		if s.Labels["owner"] == "helm" {
			outline.Release = s.Labels["name"]
		}
		r.Secrets[s.Name] = outline
	})
}

// definition is the part of a CRD that is needed. It avoids a dependency on the module with the full type.
type definition struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Group      string
		Conversion struct{ Strategy string }
		Versions   json.RawMessage
	}
	Status struct{ StoredVersions []string }
}

func (r *reader) readAPI() {
	required(r, "customresourcedefinitions.v1.apiextensions.k8s.io", "", func(d *definition) {
		if d.Spec.Group == group {
			r.Definitions[d.Name] = migration.Definition{
				ConversionWebhook: d.Spec.Conversion.Strategy == "Webhook", StoredVersions: d.Status.StoredVersions,
				DualStackField: bytes.Contains(d.Spec.Versions, []byte(`"dualStackAddressFamily":`)),
			}
		}
	})
	optional(r, "validatingwebhookconfigurations.v1.admissionregistration.k8s.io", "", func(c *admissionv1.ValidatingWebhookConfiguration) {
		covers := func(rule admissionv1.RuleWithOperations) bool { return slices.Contains(rule.APIGroups, group) }
		if slices.ContainsFunc(c.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return slices.ContainsFunc(w.Rules, covers) }) {
			r.Webhooks = append(r.Webhooks, c.Name)
		}
	})
	optional(r, "addresspools.v1beta1."+group, r.Namespace, func(o *metav1.PartialObjectMetadata) { r.AddressPools = append(r.AddressPools, o.Name) })
	optional(r, "configurationstates.v1beta1."+group, r.Namespace, func(s *v1beta1.ConfigurationState) {
		if s.Status.Result == "Invalid" {
			r.InvalidStates[s.Name] = s.Status.ErrorSummary
		}
	})
}

// objectWithSpec is any object, with the text of its spec.
type objectWithSpec struct {
	Kind              string
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage
}

func (r *reader) readMonitoring() {
	berths := func(meta metav1.ObjectMeta) bool { return meta.Labels["app.kubernetes.io/name"] == "berth" }
	scan := func(kind string, meta metav1.ObjectMeta, texts ...string) {
		if found := migration.OutdatedTerms(texts); len(found) > 0 && !berths(meta) {
			r.Queries[kind+" "+meta.Namespace+"/"+meta.Name] = found
		}
	}
	optional(r, "configmaps.v1.", "", func(cm *corev1.ConfigMap) {
		scan("ConfigMap", cm.ObjectMeta, slices.Collect(maps.Values(cm.Data))...)
		if cm.Namespace == metav1.NamespaceSystem && cm.Name == "kube-proxy" {
			r.ProxyConfig = cm.Data["config.conf"]
		}
	})
	for _, resource := range []string{"prometheusrules.v1.monitoring.coreos.com", "grafanadashboards.v1beta1.grafana.integreatly.org"} {
		optional(r, resource, "", func(o *objectWithSpec) { scan(o.Kind, o.ObjectMeta, string(o.Spec)) })
	}
	for _, resource := range []string{"servicemonitors.v1.monitoring.coreos.com", "podmonitors.v1.monitoring.coreos.com"} {
		optional(r, resource, "", func(o *objectWithSpec) {
			var spec struct{ Selector json.RawMessage }
			if json.Unmarshal(o.Spec, &spec) == nil && migration.MetalLBWord.Match(spec.Selector) && !berths(o.ObjectMeta) {
				r.Monitors = append(r.Monitors, o.Kind+" "+o.Namespace+"/"+o.Name)
			}
		})
	}
}
