package takeover

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"berthlb.io/berth/internal/cli/fetch"
)

// ref names an object. Without a name, it stands for all of its kind.
type ref struct {
	metav1.TypeMeta `json:",inline"`
	Namespace       string `json:"namespace,omitempty"`
	Name            string `json:"name,omitempty"`
}

func kind(apiVersion, kind string) ref {
	return ref{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}}
}

const (
	admissionAPI = "admissionregistration.k8s.io/v1"
	rbacAPI      = "rbac.authorization.k8s.io/v1"
	metalLBAPI   = "metallb.io/v1beta1"
)

var (
	configMaps, secrets, services       = kind("v1", "ConfigMap"), kind("v1", "Secret"), kind("v1", "Service")
	namespaces, nodes                   = kind("v1", "Namespace"), kind("v1", "Node")
	pods, events                        = kind("v1", "Pod"), kind("v1", "Event")
	deployments, daemonSets             = kind("apps/v1", "Deployment"), kind("apps/v1", "DaemonSet")
	networkPolicies                     = kind("networking.k8s.io/v1", "NetworkPolicy")
	definitions                         = kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
	webhooks                            = kind(admissionAPI, "ValidatingWebhookConfiguration")
	advertisements, peers               = kind(metalLBAPI, "L2Advertisement"), kind("metallb.io/v1beta2", "BGPPeer")
	layer2Statuses, configurationStates = kind(metalLBAPI, "ServiceL2Status"), kind(metalLBAPI, "ConfigurationState")

	configuration = []ref{
		kind(metalLBAPI, "IPAddressPool"), advertisements, kind(metalLBAPI, "BGPAdvertisement"), peers, kind(metalLBAPI, "BFDProfile"), kind(metalLBAPI, "Community"),
	}
	statuses = []ref{layer2Statuses, kind(metalLBAPI, "ServiceBGPStatus"), configurationStates}
)

func (r ref) in(namespace string) ref { r.Namespace = namespace; return r }
func (r ref) named(name string) ref   { r.Name = name; return r }
func (r ref) String() string          { return r.Kind + " " + r.Name }

func (t *Takeover) ref(kind ref, name string) ref { return kind.in(t.Namespace).named(name) }

// Object is any object that knows its kind.
type Object interface {
	runtime.Object
	metav1.Object
}

func refOf(o Object) ref {
	apiVersion, name := o.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return kind(apiVersion, name).in(o.GetNamespace()).named(o.GetName())
}

// at needs no discovery, since all these kinds have regular plurals.
func (r ref) at(client dynamic.Interface) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(r.GroupVersionKind())
	return client.Resource(plural).Namespace(r.Namespace)
}

func (r ref) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, r, err)
}

func get[T any](ctx context.Context, client dynamic.Interface, r ref) (*T, error) {
	o, err := r.at(client).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return nil, r.failed("reading", err)
	}
	return fetch.Convert[T](o)
}

// list counts a kind that has no CRD as empty.
func list[T any](ctx context.Context, client dynamic.Interface, r ref, opts metav1.ListOptions) (all []*T, err error) {
	if err := fetch.Each(ctx, r.at(client), opts, func(o *T) { all = append(all, o) }); err != nil {
		return nil, r.named("objects").failed("listing", unlessGone(err))
	}
	return all, nil
}

func (t *Takeover) list(ctx context.Context, r ref, selector string) ([]*unstructured.Unstructured, error) {
	return list[unstructured.Unstructured](ctx, t.Client, r, metav1.ListOptions{LabelSelector: selector})
}

// put creates an object that has no resource version, and updates any other.
func put[T any, P interface {
	*T
	Object
}](ctx context.Context, client dynamic.Interface, o P) (*T, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return nil, err
	}
	r, u := refOf(o), &unstructured.Unstructured{Object: content}
	if o.GetResourceVersion() == "" {
		u, err = r.at(client).Create(ctx, u, metav1.CreateOptions{})
	} else {
		u, err = r.at(client).Update(ctx, u, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, r.failed("writing", err)
	}
	return fetch.Convert[T](u)
}

// applier is kubectl's own field manager, so that an upgrade with kubectl apply --server-side replaces all that is applied here.
const applier = "kubectl"

func (t *Takeover) apply(ctx context.Context, objects ...Object) error {
	return t.applyWith(ctx, nil, objects)
}

func (t *Takeover) applyWith(ctx context.Context, dryRun []string, objects []Object) error {
	for _, o := range objects {
		r := refOf(o)
		text, err := json.Marshal(o)
		if err == nil {
			_, err = r.at(t.Client).Patch(ctx, r.Name, types.ApplyPatchType, text, metav1.PatchOptions{FieldManager: applier, Force: new(true), DryRun: dryRun})
		}
		if err != nil {
			return r.failed("applying", err)
		}
	}
	return nil
}

// patch takes a JSON merge patch (RFC 7386). An object that is gone needs none.
func (t *Takeover) patch(ctx context.Context, r ref, format string, values ...json.RawMessage) error {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = []byte(v)
	}
	_, err := r.at(t.Client).Patch(ctx, r.Name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	return r.failed("patching", unlessGone(err))
}

// asJSON is for values that JSON can always hold.
func asJSON[V any](v V) json.RawMessage {
	text, _ := json.Marshal(v)
	return text
}

func (t *Takeover) delete(ctx context.Context, refs ...ref) error {
	for _, r := range refs {
		if err := unlessGone(r.at(t.Client).Delete(ctx, r.Name, metav1.DeleteOptions{})); err != nil {
			return r.failed("deleting", err)
		}
	}
	return nil
}

func (t *Takeover) deleteAll(ctx context.Context, selector string, kinds ...ref) error {
	for _, r := range kinds {
		if err := unlessGone(r.at(t.Client).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector})); err != nil {
			return r.named("objects").failed("deleting", err)
		}
	}
	return nil
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
