package pool

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/object"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/providers"
)

const (
	// ownerAnnotation marks a Service or an EndpointSlice as an owner's, written Kind/name. Unlike
	// an owner reference, it survives a restore from backup.
	ownerAnnotation = "berthlb.io/balancer-of"
	// Manager is the program's field manager, and the value of the labels that say who manages such an object.
	Manager = "berth-provider"
)

// OwnerOf returns the owner for which this provider has made an object, if it has.
func OwnerOf(obj metav1.Object) (balancer.Owner, bool) {
	kind, name, marked := strings.Cut(obj.GetAnnotations()[ownerAnnotation], "/")
	return balancer.Owner{Kind: kind, Namespace: obj.GetNamespace(), Name: name}, marked
}

// SubjectOf returns an owner as an Event names it.
func SubjectOf(id balancer.Identity) kube.Subject {
	apiVersion := map[string]string{balancer.KindLoadBalancer: v1alpha1.GroupVersion.String(), balancer.KindService: "v1"}[id.Kind]
	return kube.Subject{APIVersion: apiVersion, Kind: id.Kind, Key: kube.Key{Namespace: id.Namespace, Name: id.Name}, UID: id.UID}
}

// nameOf returns the name of an owner's Service and EndpointSlice.
func nameOf(o balancer.Owner) string {
	prefix := map[string]string{balancer.KindLoadBalancer: "lb-", balancer.KindService: "svc-"}[o.Kind]
	if name := prefix + o.Name; len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	return prefix + strings.ReplaceAll(o.Name[:min(len(o.Name), 40)], ".", "-") + "-" + providers.Digest(o.Name)
}

// KeyOf names an owner's Service and EndpointSlice.
func KeyOf(o balancer.Owner) kube.Key { return kube.Key{Namespace: o.Namespace, Name: nameOf(o)} }

func mark(obj *metav1.ObjectMeta, r *balancer.Request) {
	obj.Name = nameOf(r.Owner)
	metav1.SetMetaDataAnnotation(obj, ownerAnnotation, r.Kind+"/"+r.Name)
	metav1.SetMetaDataLabel(obj, "app.kubernetes.io/managed-by", Manager)
	tie(obj, r.Identity)
}

// tie makes an object go with its owner, or outlast it. A kept one is hidden from the garbage collector, and from the
// deletion of a later owner that has never had it. That cannot wait for the deletion, since in the foreground
// the garbage collector takes the dependents first. Nothing outlasts a moved owner, whose copy announces the address.
func tie(obj metav1.Object, id balancer.Identity) {
	if id.Keep && !id.Moved {
		obj.SetOwnerReferences(nil)
		obj.GetAnnotations()[v1alpha1.AnnotationKeepBalancer] = ""
		return
	}
	delete(obj.GetAnnotations(), v1alpha1.AnnotationKeepBalancer)
	obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: SubjectOf(id).APIVersion, Kind: id.Kind, Name: id.Name, UID: id.UID, Controller: new(true)}})
}

// retie queues the write that ties an owner's object, if there is one. It returns nil once that has succeeded.
func retie[T kube.Object](ctx context.Context, ws *Writes, id balancer.Identity, p part, objects kube.Resource[T], clone func(T) T) error {
	have, err := read(ctx, objects, nameOf(id.Owner))
	if err != nil {
		return err
	}
	want := clone(have)
	if owner, _ := OwnerOf(have); owner == id.Owner {
		tie(want, id)
	}
	return put(ws, id, p, objects, have, want)
}

// read returns an object, or an empty one if the API server says that there is none. It asks the
// server, since no Mirror has the objects that are somebody else's.
func read[T kube.Object](ctx context.Context, objects kube.Resource[T], name string) (T, error) {
	obj, err := objects.Get(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return obj, providers.Unsettled(fmt.Errorf("reading %s: %w", name, err))
	}
	return obj, nil
}

func exists(obj metav1.Object) bool { return obj.GetResourceVersion() != "" }

// get is read for an object that must be the owner's.
func get[T kube.Object](ctx context.Context, objects kube.Resource[T], p part, o balancer.Owner) (T, error) {
	obj, err := read(ctx, objects, nameOf(o))
	if owner, _ := OwnerOf(obj); err == nil && exists(obj) && owner != o {
		return obj, balancer.Refuse(balancer.Conflict, "the %s %s exists, and is not this object's; rename one of the two", p, nameOf(o))
	}
	return obj, err
}

// put queues the write that turns have into want. It returns nil once that has succeeded.
func put[T kube.Object](ws *Writes, id balancer.Identity, p part, objects kube.Resource[T], have, want T) error {
	if equality.Semantic.DeepEqual(have, want) {
		ws.cancel(id.Owner, p)
		return nil
	}
	store := objects.Create
	if exists(have) {
		store = objects.Update
	}
	return ws.put(id, p, kube.Write{
		Change: kube.ChangeOf(have, want), Version: have.GetResourceVersion(), Rivals: object.OtherManagers(have, Manager),
		Send: kube.Sending(store, want),
	}, false)
}

// remove queues the deletion of an owner's object. It returns nil once the object is gone or terminating.
func remove[T kube.Object](ctx context.Context, ws *Writes, id balancer.Identity, p part, objects kube.Resource[T]) error {
	obj, err := read(ctx, objects, nameOf(id.Owner))
	if err != nil {
		return err
	}
	_, kept := obj.GetAnnotations()[v1alpha1.AnnotationKeepBalancer]
	if owner, _ := OwnerOf(obj); owner != id.Owner || kept || obj.GetDeletionTimestamp() != nil {
		ws.cancel(id.Owner, p)
		return nil
	}
	err = ws.put(id, p, kube.Write{Change: kube.DigestOf(obj.GetUID()), Send: func(ctx context.Context) error {
		return objects.Delete(ctx, obj.GetName(), obj.GetUID())
	}}, true)
	if err == nil {
		return providers.ErrUnsettled
	}
	return err
}
