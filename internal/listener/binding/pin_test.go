package binding

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
)

func TestAPinnedClaimOutlivesItsNode(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort, PinnedNodePorts: true})
	claim := w.Claims["own"]
	claim.UID = "01234567-0123-0123-0123-0123456789ab"
	name := w.told().VolumeID
	claim.Spec.VolumeName = name
	stranded := func(when string, want int) {
		t.Helper()
		if got := len(Decide(&w.Cluster, &w.Namespace, time.Unix(1, 0)).Stranded); got != want {
			t.Fatalf("%s, %d volumes are to be deleted", when, got)
		}
	}
	w.schedule("")
	stranded("while the node exists", 0)
	delete(w.Nodes, "a")
	w.schedule("a")
	stranded("while a Pod is still bound to the node", 0)
	w.Pods["broker"].Started = time.Unix(1, 0)
	stranded("while a Pod is still on the node", 0)
	clear(w.Pods)
	stranded("while no Pod needs a node", 0)
	w.schedule("")
	stranded("once a Pod waits", 1)

	w.Volumes[name].DeletionTimestamp, w.Volumes[name].Finalizers = &metav1.Time{}, []string{finalizerProtection}
	if w.settle(); len(w.Volumes[name].Finalizers) > 0 {
		t.Fatal("the volume cannot go")
	}
	clear(w.Volumes)
	claim.Status.Phase, claim.Spec.VolumeName = corev1.ClaimLost, "someone-elses"
	if w.settle(); len(w.Volumes) > 0 {
		t.Fatal("a claim's author has chosen a volume's name")
	}
	claim.Spec.VolumeName = name
	if w.settle(); w.Volumes[name] == nil || pinOf(w.Volumes[name]) != "" {
		t.Fatalf("the new volume is %v", w.Volumes[name])
	}
	w.schedule("b")
	if w.published(reasonReady, "192.0.2.2:30094"); pinOf(w.Volumes[name]) != "b" {
		t.Error("the new volume is not pinned")
	}
}

func TestAClaimWhoseChosenNodeIsGoneGetsAVolume(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort, PinnedNodePorts: true})
	delete(w.Nodes, "a")
	w.schedule("")
	if w.settle(); len(w.Volumes) != 1 {
		t.Fatal("the claim has no volume")
	}
	w.schedule("b")
	if w.settle(); pinOf(w.Volumes[volumeOf(w.Claims["own"])]) != "b" {
		t.Error("the volume is not pinned to the Pod's node")
	}
}

// The scheduler ignores the pin of a volume that is not bound yet, and the kubelet then refuses to mount it.
func TestAPodOnAnotherNodeThanItsPinIsFreed(t *testing.T) {
	for name, c := range map[string]struct {
		change         func(*world)
		replace, evict bool
		warning        string
	}{
		"the pinned node is gone": {change: func(w *world) { delete(w.Nodes, "a") }, replace: true, warning: "PinnedNodeGone"},
		"the pinned node exists":  {change: func(*world) {}, evict: true, warning: "PinnedElsewhere"},
		"a bare Pod":              {change: func(w *world) { w.Pods["broker"].Controlled = false }, warning: "PinnedElsewhere"},
		"it has started":          {change: func(w *world) { delete(w.Nodes, "a"); w.Pods["broker"].Started = time.Unix(1, 0) }},
		"its node is unknown":     {change: func(w *world) { clear(w.Nodes) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort, PinnedNodePorts: true})
			w.settle()
			w.schedule("b")
			w.Pods["broker"].Controlled = true
			c.change(w)
			w.settle()
			plan, warning := Decide(&w.Cluster, &w.Namespace, time.Unix(1, 0)), ""
			for _, each := range plan.Warnings {
				warning += each.Reason
			}
			if len(plan.Stranded) > 0 != c.replace || len(plan.Evictions) > 0 != c.evict || warning != c.warning {
				t.Errorf("the plan is %+v", plan)
			}
		})
	}
}

func TestANewVolumeIsPinnedWhereItsPodIs(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort, PinnedNodePorts: true})
	w.schedule("b") // The restored claim still names a.
	if w.settle(); pinOf(w.Volumes[volumeOf(w.Claims["own"])]) != "b" {
		t.Error("the Pod cannot mount its volume")
	}
}
