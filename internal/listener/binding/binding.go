// Package binding decides what the Listeners of a namespace, and the volumes that
// mount them, should be. It does no I/O.
package binding

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/v1alpha1"
)

// Cluster is what all namespaces share. Its maps are by name.
type Cluster struct {
	Classes map[string]*v1alpha1.ListenerClass
	Nodes   map[string]*Node
	// Domain is the cluster's in DNS, and LBClass the loadBalancerClass that Berth serves.
	Domain, LBClass string
}

// Namespace is the objects of one. Its maps are by name.
type Namespace struct {
	Name         string
	Pods         map[string]*Pod
	Claims       map[string]*corev1.PersistentVolumeClaim // those for the driver
	Volumes      map[string]*corev1.PersistentVolume      // the driver's, for this namespace
	Listeners    map[string]*v1alpha1.Listener
	Services     map[string]*corev1.Service // all, though of others' only the name
	PodListeners map[string]*v1alpha1.PodListeners
	// Refusals says why the API server has refused the last write of an object.
	Refusals map[Ref]string
}

// Ref names an object of a Namespace.
type Ref struct{ Kind, Name string }

// The kinds that are written.
const (
	KindListener     = "Listener"
	KindService      = "Service"
	KindVolume       = "PersistentVolume"
	KindPodListeners = "PodListeners"
	KindPod          = "Pod"
	KindClaim        = "PersistentVolumeClaim"
)

// Plan is the writes that a Namespace needs. An object with no resource version is new.
type Plan struct {
	Listeners, Statuses []*v1alpha1.Listener
	Services            []*corev1.Service
	Volumes, Released   []*corev1.PersistentVolume
	PodListeners        []*v1alpha1.PodListeners
	LabelChanges        []LabelChange
	// Stranded is the volumes to delete because their node is gone. These and Evictions cannot be
	// undone, so they are to be carried out only if Plans go on asking for them for a while.
	Stranded  []*corev1.PersistentVolume
	Evictions []Eviction
	Warnings  []Warning
}

// LabelChange changes a Pod's labels. A nil one is removed.
type LabelChange struct {
	Pod    string
	UID    types.UID
	Labels map[string]*string
}

// Warning is for an Event on a claim or a Pod.
type Warning struct {
	Ref
	UID             types.UID
	Reason, Message string
}

type decider struct {
	Plan
	cluster *Cluster
	ns      *Namespace
	now     time.Time
	// backendNodes is, for each Listener, the nodes that its Pods are on, or were last on.
	backendNodes map[string][]string
	// wanted is the Listeners that are made for volumes, as they should be.
	wanted map[string]*v1alpha1.Listener
}

// Decide returns what to write. Nothing in its arguments is changed.
func Decide(cluster *Cluster, ns *Namespace, now time.Time) Plan {
	d := &decider{cluster: cluster, ns: ns, now: now, backendNodes: map[string][]string{}, wanted: map[string]*v1alpha1.Listener{}}
	mounts, podsByClaim := map[*Pod][]mount{}, map[string][]*Pod{}
	pods := sorted(ns.Pods)
	slices.SortStableFunc(pods, func(a, b *Pod) int { return a.Created.Compare(b.Created) })
	for _, pod := range pods {
		mounts[pod] = d.mountsOf(pod)
		for _, m := range mounts[pod] {
			if m.claim != nil {
				podsByClaim[m.claim.Name] = append(podsByClaim[m.claim.Name], pod)
			}
		}
	}
	for _, want := range sorted(d.wanted) {
		if !equality.Semantic.DeepEqual(ns.Listeners[want.Name], want) {
			d.Listeners = append(d.Listeners, want)
		}
	}
	for _, claim := range sorted(ns.Claims) {
		d.provision(claim, podsByClaim[claim.Name])
	}
	for _, pv := range sorted(ns.Volumes) {
		if Reclaimable(pv) {
			d.Released = append(d.Released, pv)
		}
	}
	exposures := map[string]exposure{}
	for _, l := range sorted(ns.Listeners) {
		exposures[l.Name] = d.expose(l)
	}
	for _, pod := range pods {
		d.label(pod, mounts[pod])
		d.updatePodListeners(pod, mounts[pod], exposures)
	}
	return d.Plan
}

func sorted[T any](byName map[string]*T) []*T {
	values := make([]*T, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}

// controller returns an owner reference. The object is deleted with its owner, and does not block that.
func controller(apiVersion, kind, name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: uid, Controller: new(true)}}
}

// controls compares UIDs, since names are reused and labels are inherited.
func controls(owner types.UID, obj metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(obj)
	return ref != nil && ref.UID == owner
}

// refusal says why the last write of an object failed, or returns otherwise if it has not failed.
func (d *decider) refusal(kind, name, otherwise string) string {
	if why := d.ns.Refusals[Ref{kind, name}]; why != "" {
		return fmt.Sprintf("the API server refuses %s %s: %s", kind, name, why)
	}
	return otherwise
}
