package binding

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// finalizerProtection is how Kubernetes keeps a bound volume from being deleted.
const finalizerProtection = "kubernetes.io/pv-protection"

// pin ties a volume to a node. If the node is not known, it marks the volume to be pinned where its
// Pod lands. Kubernetes lets a volume's node affinity be set later, though not changed.
func (d *decider) pin(pv *corev1.PersistentVolume, node string) {
	n := d.cluster.Nodes[node]
	if n == nil || n.Label == "" {
		pv.Annotations[annotationPinLater] = "true"
		return
	}
	delete(pv.Annotations, annotationPinLater)
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.Label}}},
	}}}}
}

// pinOf returns the Label of the node that pin has tied a volume to, or "".
func pinOf(pv *corev1.PersistentVolume) string {
	a := pv.Spec.NodeAffinity
	if a == nil || a.Required == nil || len(a.Required.NodeSelectorTerms) != 1 {
		return ""
	}
	if all := a.Required.NodeSelectorTerms[0].MatchExpressions; len(all) == 1 && all[0].Key == corev1.LabelHostname && len(all[0].Values) == 1 {
		return all[0].Values[0]
	}
	return ""
}

// stranded reports whether a volume is pinned to a node that the cluster no longer has.
func (d *decider) stranded(pv *corev1.PersistentVolume) bool {
	label := pinOf(pv)
	for _, n := range d.cluster.Nodes {
		if n.Label == label {
			return false
		}
	}
	return label != ""
}

// misplaced reports whether a Pod waits on a node where the kubelet refuses to mount a volume.
// The scheduler heeds a pin only if the claim was bound when it placed the Pod.
func (d *decider) misplaced(pod *Pod, pv *corev1.PersistentVolume) bool {
	n, label := d.cluster.Nodes[pod.Node], pinOf(pv)
	return pod.Started.IsZero() && n != nil && label != "" && n.Label != label
}

// unpin deletes a stranded volume, which holds no data. The claim is then Lost, and gets a new
// volume of the same name. So its Listener and its node ports stay.
func (d *decider) unpin(pv *corev1.PersistentVolume) {
	if pv.DeletionTimestamp == nil {
		d.Stranded = append(d.Stranded, pv)
	} else if i := slices.Index(pv.Finalizers, finalizerProtection); i >= 0 {
		freed := pv.DeepCopy()
		freed.Finalizers = slices.Delete(freed.Finalizers, i, i+1)
		d.Volumes = append(d.Volumes, freed)
	}
}
