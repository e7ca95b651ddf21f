package binding

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
)

// choice is what a volume asks for. One field is set.
type choice struct{ listener, class string }

func choiceIn(keys map[string]string) (choice, error) {
	c := choice{strings.TrimSpace(keys[v1alpha1.ListenerNameKey]), strings.TrimSpace(keys[v1alpha1.ListenerClassKey])}
	switch {
	case (c.listener == "") == (c.class == ""):
		return c, fmt.Errorf("set either %s or %s", v1alpha1.ListenerNameKey, v1alpha1.ListenerClassKey)
	case c.listener != "" && len(validation.IsDNS1035Label(c.listener)) > 0:
		return c, fmt.Errorf("%s: %s is no Listener's name; name one in the Pod's own namespace", v1alpha1.ListenerNameKey, config.Quote(c.listener))
	case c.class != "" && len(validation.IsDNS1123Subdomain(c.class)) > 0:
		return c, fmt.Errorf("%s: %s is no ListenerClass's name", v1alpha1.ListenerClassKey, config.Quote(c.class))
	}
	return c, nil
}

// mount is a listener volume of a Pod.
type mount struct {
	name, id string
	claim    *corev1.PersistentVolumeClaim // nil if it is inline
	// listener is nil if err says why.
	listener *v1alpha1.Listener
	err      error
}

// owner is what a Listener is made for: a claim, or a Pod with an inline volume.
type owner struct {
	listener string
	ref      []metav1.OwnerReference
	labels   map[string]string
	deleting bool
}

func ownerOf(claim *corev1.PersistentVolumeClaim) owner {
	return owner{ShortName(claim.Name), controller("v1", KindClaim, claim.Name, claim.UID), claim.Labels, claim.DeletionTimestamp != nil}
}

func (d *decider) mountsOf(pod *Pod) (mounts []mount) {
	for _, v := range pod.Volumes {
		m := mount{name: v.Name, id: inlineVolumeID(pod.UID, v.Name), claim: d.ns.Claims[v.Claim]}
		keys, o := v.Attributes, owner{listener: ShortName(pod.Name + "-" + v.Name), ref: controller("v1", KindPod, pod.Name, pod.UID), deleting: pod.Terminating}
		if m.claim != nil {
			m.id, keys, o = volumeOf(m.claim), m.claim.Annotations, ownerOf(m.claim)
		} else if v.Claim != "" {
			continue
		}
		c, err := choiceIn(keys)
		if m.err = err; err == nil {
			m.listener, m.err = d.find(c, o)
		}
		if err == nil && c.class != "" {
			m.err = d.maintain(m.listener, m.err, c.class, o, pod)
		}
		if m.err != nil {
			m.listener = nil
		} else if pod.Node != "" {
			d.backendNodes[m.listener.Name] = append(d.backendNodes[m.listener.Name], pod.Node)
		}
		mounts = append(mounts, m)
	}
	return mounts
}

var errNotCreated = errors.New("its Listener is yet to be made")

// find returns the Listener of a volume.
func (d *decider) find(c choice, o owner) (*v1alpha1.Listener, error) {
	switch joined, own := d.ns.Listeners[c.listener], d.ns.Listeners[o.listener]; {
	case joined != nil:
		return joined, nil
	case c.listener != "":
		return nil, fmt.Errorf("namespace %s has no Listener %s; create it", d.ns.Name, c.listener)
	case own == nil:
		return nil, errNotCreated
	case !controls(o.ref[0].UID, own):
		return nil, fmt.Errorf("a Listener %s exists, and is not this volume's; join it with %s, or rename one of the two", o.listener, v1alpha1.ListenerNameKey)
	default:
		return own, nil
	}
}

// maintain makes or updates a volume's own Listener, given what find has returned.
func (d *decider) maintain(have *v1alpha1.Listener, found error, class string, o owner, pod *Pod) error {
	// A Pod that is on its way out does not decide the ports.
	if found != nil && !errors.Is(found, errNotCreated) || o.deleting || pod.Terminating && have != nil {
		return found
	}
	if len(pod.Ports) == 0 || len(pod.Ports) > v1alpha1.MaxListenerPorts {
		return fmt.Errorf("the Pod's containers declare %d ports; a Listener of its own needs 1 to %d", len(pod.Ports), v1alpha1.MaxListenerPorts)
	}
	want := &v1alpha1.Listener{ObjectMeta: metav1.ObjectMeta{Name: o.listener, Namespace: d.ns.Name, OwnerReferences: o.ref}}
	if have != nil {
		want = have.DeepCopy()
	}
	want.Spec.ClassName = class
	if len(o.labels) > 0 {
		want.Labels = labels.Merge(want.Labels, o.labels)
	}
	// Several Pods with one claim get all their ports. Where a name has two numbers, the younger Pod's counts.
	want.Spec.Ports = pod.Ports
	if older := d.wanted[want.Name]; older != nil {
		want.Spec.Ports = byName(slices.Concat(pod.Ports, older.Spec.Ports))
	}
	d.wanted[want.Name] = want
	if have == nil {
		return errors.New(d.refusal(KindListener, want.Name, errNotCreated.Error()))
	}
	return nil
}

// label gives a Pod the selector label of each Listener that it mounts, and removes those of others.
func (d *decider) label(pod *Pod, mounts []mount) {
	want, changes := map[string]string{}, map[string]*string{}
	for _, m := range mounts {
		if m.listener != nil {
			want[mountLabel(m.listener.UID)] = m.listener.Name
		}
	}
	for key, name := range want {
		if pod.Mounted[key] != name {
			changes[key] = &name
		}
	}
	// Remove no label while a volume has an error, so that a wrong annotation takes no Pod out of service.
	if !slices.ContainsFunc(mounts, func(m mount) bool { return m.err != nil }) {
		for key := range pod.Mounted {
			if want[key] == "" {
				changes[key] = nil
			}
		}
	}
	if len(changes) > 0 {
		d.LabelChanges = append(d.LabelChanges, LabelChange{pod.Name, pod.UID, changes})
	}
}

// updatePodListeners writes the addresses that the driver on a Pod's node puts into its volumes.
func (d *decider) updatePodListeners(pod *Pod, mounts []mount, exposures map[string]exposure) {
	name := PodListenersName(pod.UID)
	have := d.ns.PodListeners[name]
	if len(mounts) == 0 || pod.Node == "" || have == nil && pod.Terminating {
		return
	}
	want := &v1alpha1.PodListeners{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: d.ns.Name, OwnerReferences: controller("v1", KindPod, pod.Name, pod.UID)}}
	if have != nil {
		want = have.DeepCopy()
	}
	metav1.SetMetaDataLabel(&want.ObjectMeta, LabelNode, ShortName(pod.Node))
	want.Spec.Listeners = map[string]v1alpha1.PodListener{}
	for _, m := range mounts {
		var entry, before v1alpha1.PodListener
		if have != nil {
			before = have.Spec.Listeners[m.name]
		}
		// While a volume has an error, the Pod keeps its label, and so its Listener.
		listener := before.ListenerName
		if m.listener != nil {
			listener = m.listener.Name
		}
		switch {
		case m.err != nil:
			entry.Waiting = m.err.Error()
		case pod.Mounted[mountLabel(m.listener.UID)] == "":
			// Without its label the Pod would have an address that leads nowhere.
			entry.Waiting = d.refusal(KindPod, pod.Name, "the Pod is yet to be labelled")
		default:
			entry = exposures[listener].seenFrom(pod.Node)
		}
		entry.VolumeID, entry.ListenerName = m.id, listener
		want.Spec.Listeners[m.name] = d.account(entry, before, exposures[listener], pod)
	}
	d.restart(pod, want.Spec)
	if !equality.Semantic.DeepEqual(have, want) {
		d.PodListeners = append(d.PodListeners, want)
	}
}
