package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	// requestTimeout frees a writer whose request has been lost. The outcome of
	// such a write is unknown.
	requestTimeout = 15 * time.Second
	// pageSize bounds how many whole objects a list holds in memory at a time.
	pageSize = 500
	// pageTimeout is the API server's own default limit on a request.
	pageTimeout = time.Minute
)

// Resource reads and writes the objects of one kind in one namespace, or in all.
// Its errors can be tested with k8s.io/apimachinery/pkg/api/errors.
type Resource[T Object] struct {
	Kind[T]
	client    *Client
	namespace string
	filter    metav1.ListOptions
}

// In returns the objects of kind k in a namespace. The empty namespace means all
// of them, and suits the kinds that have none.
func (k Kind[T]) In(c *Client, namespace string) Resource[T] {
	return Resource[T]{Kind: k, client: c, namespace: namespace}
}

// Named narrows lists and watches to one name.
func (r Resource[T]) Named(name string) Resource[T] { return r.With("metadata.name", name) }

// With narrows lists and watches to one value of a field.
func (r Resource[T]) With(field, value string) Resource[T] {
	r.filter.FieldSelector = field + "=" + value
	return r
}

// Labelled narrows lists and watches by a label selector.
func (r Resource[T]) Labelled(selector string) Resource[T] {
	r.filter.LabelSelector = selector
	return r
}

func (r Resource[T]) request(verb string) *rest.Request {
	return r.client.rest[r.version].Verb(verb).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.resource)
}

func (r Resource[T]) listing(opts metav1.ListOptions) *rest.Request {
	opts.FieldSelector, opts.LabelSelector = r.filter.FieldSelector, r.filter.LabelSelector
	return r.request("GET").SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// narrowest returns a Resource whose list is cheap, and needs the same rights as r's.
func (r Resource[T]) narrowest() Resource[T] {
	if r.namespace == "" && !r.clusterScoped {
		r.namespace = metav1.NamespaceDefault
	}
	if !strings.HasPrefix(r.filter.FieldSelector, "metadata.name=") {
		r = r.Named("berth-probe")
	}
	return r.Labelled("")
}

// Get reads an object.
func (r Resource[T]) Get(ctx context.Context, name string) (T, error) {
	obj := r.object()
	return obj, r.checkObjectMissing(ctx, r.request("GET").Name(name).Timeout(requestTimeout).Do(ctx).Into(obj))
}

// Each visits every object as it is now, not as some cache last saw it, and
// returns the resource version of the list. NotFound means that the kind has no CRD.
func (r Resource[T]) Each(ctx context.Context, visit func(T)) (string, error) {
	version, err := r.each(ctx, visit)
	return version, r.checkKindMissing(ctx, err)
}

func (r Resource[T]) each(ctx context.Context, visit func(T)) (string, error) {
	for opts := (metav1.ListOptions{Limit: pageSize}); ; {
		version, err := r.page(ctx, &opts, visit)
		if err != nil || opts.Continue == "" {
			return version, r.checkRefusal(ctx, err)
		}
	}
}

// page visits one page, and leaves in opts what asks for the next.
func (r Resource[T]) page(ctx context.Context, opts *metav1.ListOptions, visit func(T)) (string, error) {
	page := r.list()
	if err := r.listing(*opts).Timeout(pageTimeout).Do(ctx).Into(page); err != nil {
		return "", err
	}
	list, err := meta.ListAccessor(page)
	if err != nil {
		return "", err
	}
	if list.GetResourceVersion() == "" {
		return "", fmt.Errorf("the answer to a list of %s has no resource version, so it is not the API server's", r.resource)
	}
	opts.Continue = list.GetContinue()
	return list.GetResourceVersion(), meta.EachListItem(page, func(item runtime.Object) error {
		obj, ok := item.(T)
		if !ok {
			return fmt.Errorf("a list of %s holds a %T", r.resource, item)
		}
		visit(obj)
		return nil
	})
}

// newest returns the latest resource version of any object, and that of the list. A watch
// may never reach the list's version, which also counts writes to other kinds.
func (r Resource[T]) newest(ctx context.Context) (version, list string, err error) {
	list, err = r.Each(ctx, func(obj T) {
		if Newer(obj.GetResourceVersion(), version) {
			version = obj.GetResourceVersion()
		}
	})
	return version, list, err
}

// Create creates an object.
func (r Resource[T]) Create(ctx context.Context, obj T) error {
	return r.send(ctx, r.request("POST").Body(obj))
}

// Update replaces an object, if it still has obj's resource version.
func (r Resource[T]) Update(ctx context.Context, obj T) error {
	return r.send(ctx, r.request("PUT").Name(obj.GetName()).Body(obj))
}

// UpdateStatus is Update for the status subresource.
func (r Resource[T]) UpdateStatus(ctx context.Context, obj T) error {
	return r.send(ctx, r.request("PUT").Name(obj.GetName()).SubResource("status").Body(obj))
}

// send does not decode the answer, since a Mirror is about to bring the same.
func (r Resource[T]) send(ctx context.Context, req *rest.Request) error {
	// The search for unknown fields costs the server a tenth of a write.
	req.Param("fieldValidation", metav1.FieldValidationIgnore)
	return r.counted(ctx, req.Timeout(requestTimeout).Do(ctx).Error())
}

// Store is Update for an object that has a resource version, and Create for any other. It returns the object as stored.
func (r Resource[T]) Store(ctx context.Context, obj T) (T, error) {
	req, stored := r.request("POST"), r.object()
	if obj.GetResourceVersion() != "" {
		req = r.request("PUT").Name(obj.GetName())
	}
	return stored, r.counted(ctx, req.Body(obj).Timeout(requestTimeout).Do(ctx).Into(stored))
}

// Patch is a JSON document that changes an object.
type Patch struct {
	Type types.PatchType
	JSON []byte
}

// MergePatch returns v as a JSON merge patch (RFC 7386).
func MergePatch[V any](v V) Patch { return Patch{types.MergePatchType, mustJSON(v)} }

// StrategicPatch returns v as a strategic merge patch, which built-in kinds take.
func StrategicPatch[V any](v V) Patch { return Patch{types.StrategicMergePatchType, mustJSON(v)} }

func mustJSON[V any](v V) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("a %T cannot be a patch: %v", v, err))
	}
	return data
}

// Patch patches an object or a subresource of it.
func (r Resource[T]) Patch(ctx context.Context, name string, p Patch, subresource ...string) error {
	return r.send(ctx, r.request("PATCH").SetHeader("Content-Type", string(p.Type)).Name(name).SubResource(subresource...).Body(p.JSON))
}

// Delete deletes an object, if it has the given UID or that is empty. An object
// that is gone already is no error.
func (r Resource[T]) Delete(ctx context.Context, name string, uid types.UID) error {
	var opts metav1.DeleteOptions
	if uid != "" {
		opts.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	err := r.counted(ctx, r.request("DELETE").Name(name).Body(&opts).Timeout(requestTimeout).Do(ctx).Error())
	if LostRace(err) {
		return nil
	}
	return err
}

func (r Resource[T]) counted(ctx context.Context, err error) error {
	err = r.checkObjectMissing(ctx, err)
	if err != nil && ctx.Err() == nil && !LostRace(err) {
		r.client.errors.Inc()
	}
	return err
}

// LostRace reports whether a write failed because the object had been created,
// changed or deleted first. A Mirror of the object is then about to change.
func LostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
