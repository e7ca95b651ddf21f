package binding

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
)

// provision gives a claim its volume, and records on the volume which node the claim's Pods are on.
func (d *decider) provision(claim *corev1.PersistentVolumeClaim, pods []*Pod) {
	pv := d.ns.Volumes[volumeOf(claim)]
	if pv == nil {
		if claim.DeletionTimestamp != nil || claim.Spec.VolumeName != "" && !lostItsVolume(claim) {
			return
		}
		if err := d.makeVolume(claim, nodesOf(pods)); err != nil {
			d.Warnings = append(d.Warnings, Warning{Ref{KindClaim, claim.Name}, claim.UID, "ProvisioningFailed", err.Error()})
		}
		return
	}

	var placed, misplaced []*Pod
	for _, pod := range pods {
		if d.misplaced(pod, pv) {
			misplaced = append(misplaced, pod)
		} else {
			placed = append(placed, pod)
		}
	}
	last, nodes := pv.Annotations[annotationLastNode], nodesOf(placed)
	waits := len(misplaced) > 0 || len(pods) > 0 && len(nodes) == 0
	stranded := waits && d.stranded(pv)
	for _, pod := range misplaced {
		if !stranded && !pod.Terminating {
			d.evict(pod, "PinnedElsewhere", fmt.Sprintf("its claim %s is pinned to node %s, so the Pod cannot start on this one", claim.Name, pinOf(pv)))
		}
	}
	switch {
	case stranded:
		d.unpin(pv)
		d.Warnings = append(d.Warnings, Warning{
			Ref{KindClaim, claim.Name}, claim.UID, "PinnedNodeGone",
			fmt.Sprintf("its volume is pinned to node %s, which is gone; the volume is replaced, so that the Pod can run elsewhere", pinOf(pv)),
		})
	case len(nodes) > 0:
		d.follow(pv, nodes)
	case last != "":
		// A replica that is offline keeps its place among the addresses.
		if l := d.listenerOf(claim); l != nil {
			d.backendNodes[l.Name] = append(d.backendNodes[l.Name], last)
		}
	}
}

// nodesOf leaves out the Pods that wait for a node.
func nodesOf(pods []*Pod) (nodes []string) {
	for _, pod := range pods {
		if pod.Node != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	return nodes
}

// follow records that a volume is used on some nodes.
func (d *decider) follow(pv *corev1.PersistentVolume, nodes []string) {
	want := pv.DeepCopy()
	if !slices.Contains(nodes, pv.Annotations[annotationLastNode]) {
		want.Annotations[annotationLastNode] = nodes[0]
	}
	if pv.Annotations[annotationPinLater] != "" && pv.Spec.NodeAffinity == nil {
		d.pin(want, want.Annotations[annotationLastNode])
	}
	if !maps.Equal(pv.Annotations, want.Annotations) {
		d.Volumes = append(d.Volumes, want)
	}
}

var provisionedName = regexp.MustCompile(`^pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// lostItsVolume reports whether Kubernetes has found a claim's volume gone. The claim's author can choose
// the volume's name, so it must be of the random kind that no other volume is about to get.
func lostItsVolume(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimLost && provisionedName.MatchString(claim.Spec.VolumeName)
}

// Reclaimable reports whether a volume is to be deleted. It goes by the phase Released,
// since a claim that is missing from the view may still exist.
func Reclaimable(pv *corev1.PersistentVolume) bool {
	return pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && pv.DeletionTimestamp == nil
}

func (d *decider) listenerOf(claim *corev1.PersistentVolumeClaim) *v1alpha1.Listener {
	c, err := choiceIn(claim.Annotations)
	if err != nil {
		return nil
	}
	l, _ := d.find(c, ownerOf(claim)) // A Pod that mounts it is told why there is none.
	return l
}

func (d *decider) makeVolume(claim *corev1.PersistentVolumeClaim, nodes []string) error {
	if ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem) != corev1.PersistentVolumeFilesystem {
		return errors.New("a listener volume holds files; remove volumeMode")
	}
	// The class says whether to pin the volume.
	class, err := d.classOf(claim)
	if err != nil {
		return err
	}
	name, node := volumeOf(claim), claim.Annotations[annotationSelectedNode]
	if len(nodes) > 0 {
		node = nodes[0] // A restored claim still names the node of its first Pod.
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{annotationProvisionedBy: v1alpha1.ListenerDriver, annotationLastNode: node}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: v1alpha1.ListenerDriver, VolumeHandle: name}},
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: KindClaim, Namespace: d.ns.Name, Name: claim.Name, UID: claim.UID},
			StorageClassName:              ptr.Deref(claim.Spec.StorageClassName, ""),
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	if class.Spec.PinnedNodePorts {
		d.pin(pv, node)
	}
	d.Volumes = append(d.Volumes, pv)
	if why := d.refusal(KindVolume, name, ""); why != "" {
		return errors.New(why)
	}
	return nil
}

func (d *decider) classOf(claim *corev1.PersistentVolumeClaim) (*v1alpha1.ListenerClass, error) {
	c, err := choiceIn(claim.Annotations)
	if err != nil {
		return nil, fmt.Errorf("among the claim's annotations: %w", err)
	}
	if c.listener != "" {
		l, err := d.find(c, ownerOf(claim))
		if err != nil {
			return nil, err
		}
		c.class = l.Spec.ClassName
	}
	return d.class(c.class)
}

func (d *decider) class(name string) (*v1alpha1.ListenerClass, error) {
	if class := d.cluster.Classes[name]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("there is no ListenerClass %s; correct the name, or have an administrator create it", config.Quote(name))
}
