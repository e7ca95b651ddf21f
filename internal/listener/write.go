package listener

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/listener/binding"
)

// grace is how long a loss must last before a Pod or a volume is deleted for it. A Service that is
// made again, or a Node that registers again, is back well within it.
const grace = 10 * time.Second

// batch is the writes of one Plan.
type batch struct {
	namespace string
	writes    map[kube.Target]kube.Write
}

// targetOf takes the namespace that a write serves. A PersistentVolume has no namespace,
// but its writes must not queue behind those of other tenants.
func targetOf(what, namespace, name string) kube.Target {
	return kube.Target{What: what, Key: kube.Key{Namespace: namespace, Name: name}}
}

// queue puts a namespace's writes in the place of those that it had.
func (t *term) queue(namespace string, plan binding.Plan) {
	needed := map[kube.Target]bool{}
	for target, w := range t.writesOf(namespace, plan) {
		needed[target] = true
		send := w.Send
		w.Send = func(ctx context.Context) error {
			err := send(ctx)
			t.refusals.record(target, err)
			return err
		}
		t.outbox.Put(w)
	}
	for target := range t.queued[namespace] {
		if !needed[target] {
			t.outbox.Cancel(target)
		}
	}
	t.refusals.keep(namespace, needed)
	if t.queued[namespace] = needed; len(needed) == 0 {
		delete(t.queued, namespace)
	}
}

func (t *term) writesOf(namespace string, plan binding.Plan) map[kube.Target]kube.Write {
	b, c, v := batch{namespace, map[kube.Target]kube.Write{}}, t.Client, t.view
	for _, pv := range plan.Volumes {
		claim := pv.Spec.ClaimRef
		store(b, binding.KindVolume, v.volumes, volumes.In(c, ""), pv, b.subject("v1", binding.KindClaim, claim.Name, claim.UID))
	}
	for _, l := range plan.Listeners {
		store(b, binding.KindListener, v.listeners, listeners.In(c, namespace), l, b.controllerOf(l))
	}
	for _, svc := range plan.Services {
		store(b, binding.KindService, v.services, kube.Services.In(c, namespace), svc, b.controllerOf(svc))
	}
	for _, p := range plan.PodListeners {
		store(b, binding.KindPodListeners, v.podListeners, podListeners.In(c, namespace), p, b.controllerOf(p))
	}
	for _, l := range plan.Statuses {
		put(b, "Listener status", v.listeners, l.Name, kube.Write{
			Change: kube.ChangeOf(v.listeners.byNamespace[namespace][l.Name], l), Version: l.ResourceVersion,
			Subject: b.subject(v1alpha1.GroupVersion.String(), binding.KindListener, l.Name, l.UID),
			Send:    kube.Sending(listeners.In(c, namespace).UpdateStatus, l),
		})
	}
	for _, pv := range plan.Released {
		put(b, binding.KindVolume, v.volumes, pv.Name, kube.Write{
			Change: kube.DigestOf(pv.UID), Version: pv.ResourceVersion,
			Subject: &kube.Subject{APIVersion: "v1", Kind: binding.KindVolume, Key: kube.Key{Name: pv.Name}, UID: pv.UID},
			Send:    func(ctx context.Context) error { return reclaim(ctx, volumes.In(c, ""), pv) },
		})
	}
	for _, pv := range plan.Stranded {
		put(b, "PersistentVolume pin", v.volumes, pv.Name, kube.Write{
			Change: kube.DigestOf(pv.UID), Delay: grace, Subject: b.subject("v1", binding.KindClaim, pv.Spec.ClaimRef.Name, pv.Spec.ClaimRef.UID),
			Send: func(ctx context.Context) error { return volumes.In(c, "").Delete(ctx, pv.Name, pv.UID) },
		})
	}
	for _, e := range plan.Evictions {
		put(b, "Pod eviction", v.pods, e.Pod, kube.Write{
			Change: kube.DigestOf(e.UID), Delay: grace, Subject: b.subject("v1", binding.KindPod, e.Pod, e.UID),
			Send: func(ctx context.Context) error {
				return kube.Evict(ctx, c, kube.Key{Namespace: namespace, Name: e.Pod}, e.UID)
			},
		})
	}
	for _, l := range plan.LabelChanges {
		put(b, binding.KindPod, v.pods, l.Pod, kube.Write{
			Change: kube.DigestOf(l), Subject: b.subject("v1", binding.KindPod, l.Pod, l.UID),
			Send: func(ctx context.Context) error { return kube.Pods.In(c, namespace).Patch(ctx, l.Pod, labelPatch(l)) },
		})
	}
	return b.writes
}

func (b batch) subject(apiVersion, kind, name string, uid types.UID) *kube.Subject {
	return &kube.Subject{APIVersion: apiVersion, Kind: kind, Key: kube.Key{Namespace: b.namespace, Name: name}, UID: uid}
}

// controllerOf returns an object's owner, as the subject of its Events. Users look there,
// and it exists first.
func (b batch) controllerOf(obj metav1.Object) *kube.Subject {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return b.subject(ref.APIVersion, ref.Kind, ref.Name, ref.UID)
	}
	return nil
}

// put adds a write to an object of an index. It stays pending until a Plan no longer has it.
func put[V any](b batch, what string, x *index[V], name string, w kube.Write) {
	w.Target, w.SeenIn, w.Rivals = targetOf(what, b.namespace, name), x, x.rivals(b.namespace, name)
	b.writes[w.Target] = w
}

// store creates an object, or updates it under its resource version. Neither can touch
// an object of the same name that has not been seen.
func store[V any, T interface {
	*V
	kube.Object
}](b batch, kind string, x *index[V], r kube.Resource[T], want T, subject *kube.Subject) {
	write := r.Update
	if want.GetResourceVersion() == "" {
		write = r.Create
	}
	put(b, kind, x, want.GetName(), kube.Write{
		Change: kube.ChangeOf(T(x.byNamespace[b.namespace][want.GetName()]), want), Version: want.GetResourceVersion(), Subject: subject,
		Send: kube.Sending(write, want),
	})
}

// reclaim reads a volume again, and deletes it if it is still released. A deletion cannot
// be undone, and a Mirror takes seconds to notice that etcd has been restored.
func reclaim(ctx context.Context, all kube.Resource[*corev1.PersistentVolume], pv *corev1.PersistentVolume) error {
	released := false
	if _, err := all.Named(pv.Name).Each(ctx, func(now *corev1.PersistentVolume) { released = binding.Reclaimable(now) }); err != nil {
		return err
	}
	if !released {
		return apierrors.NewConflict(corev1.Resource("persistentvolumes"), pv.Name, errors.New("it is no longer released"))
	}
	return all.Delete(ctx, pv.Name, pv.UID)
}

// labelPatch names the UID, so that it fails on a successor of the same name.
func labelPatch(l binding.LabelChange) kube.Patch {
	type metadata struct {
		UID    types.UID          `json:"uid"`
		Labels map[string]*string `json:"labels"`
	}
	return kube.MergePatch(map[string]metadata{"metadata": {l.UID, l.Labels}})
}
