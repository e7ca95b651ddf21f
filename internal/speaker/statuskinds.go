package speaker

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
)

// statusKind is what differs between ServiceL2Status and ServiceBGPStatus.
type statusKind struct {
	name, prefix, protocol string

	newMirror func(kube.Signal) *kube.Mirror[status]
	// create makes an object with no status yet.
	create func(context.Context, metav1.ObjectMeta) error
	update func(context.Context, metav1.ObjectMeta, v1beta1.Announcer, []string) error
	remove func(context.Context, string, types.UID) error
}

// what names an action's writes in the outbox. Only a failure to correct or withdraw
// leaves a wrong report of this node's in place, so those two share the kind's bare name.
func (k statusKind) what(a action) string {
	return [...]string{create: "new ", fill: "status of a new ", correct: "", withdraw: "", evict: "deletion of another node's "}[a] + k.name
}

// status is the plain value of either kind.
type status struct {
	name          string
	uid           types.UID
	service       kube.Key
	node, version string
	// details is the links, or the peers.
	details []string
	// written is false between the two writes that make one.
	written bool
	created time.Time
	// move is the text of the move that it records, if any.
	move string
	// metalLBs says that a Pod owns it, as none of Berth's does.
	metalLBs bool
}

func newStatus(o metav1.ObjectMeta, a v1beta1.Announcer, details []string) *status {
	return &status{
		name: o.Name, uid: o.UID,
		service: kube.Key{
			Namespace: cmp.Or(a.ServiceNamespace, o.Labels[v1beta1.LabelServiceNamespace]),
			Name:      cmp.Or(a.ServiceName, o.Labels[v1beta1.LabelServiceName]),
		},
		node: cmp.Or(a.Node, o.Labels[v1beta1.LabelNode]), version: o.ResourceVersion, written: a.Node != "", details: details,
		created: o.CreationTimestamp.Time, move: o.Annotations[v1alpha1.AnnotationMove],
		metalLBs: slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" }),
	}
}

func layer2Status(o *v1beta1.ServiceL2Status) *status {
	var links []string
	for _, i := range o.Status.Interfaces {
		links = append(links, i.Name)
	}
	return newStatus(o.ObjectMeta, o.Status.Announcer, links)
}

func layer2Statuses(d *daemon.Daemon, node string) statusKind {
	resource := kube.ServiceL2Statuses.In(d.Client, d.Namespace).Labelled(ofNode(node))
	return statusKind{
		name: "ServiceL2Status", prefix: "l2", protocol: "layer2", remove: resource.Delete,
		newMirror: func(wake kube.Signal) *kube.Mirror[status] { return kube.NewMirror(resource, wake, layer2Status) },
		create: func(ctx context.Context, meta metav1.ObjectMeta) error {
			return resource.Create(ctx, &v1beta1.ServiceL2Status{ObjectMeta: meta})
		},
		update: func(ctx context.Context, meta metav1.ObjectMeta, a v1beta1.Announcer, links []string) error {
			o := &v1beta1.ServiceL2Status{ObjectMeta: meta, Status: v1beta1.L2Announcement{Announcer: a}}
			for _, link := range links {
				o.Status.Interfaces = append(o.Status.Interfaces, v1beta1.Interface{Name: link})
			}
			return resource.UpdateStatus(ctx, o)
		},
	}
}

func bgpStatuses(d *daemon.Daemon, node string) statusKind {
	resource := kube.ServiceBGPStatuses.In(d.Client, d.Namespace).Labelled(ofNode(node))
	return statusKind{
		name: "ServiceBGPStatus", prefix: "bgp", protocol: "bgp", remove: resource.Delete,
		newMirror: func(wake kube.Signal) *kube.Mirror[status] {
			return kube.NewMirror(resource, wake, func(o *v1beta1.ServiceBGPStatus) *status {
				return newStatus(o.ObjectMeta, o.Status.Announcer, o.Status.Peers)
			})
		},
		create: func(ctx context.Context, meta metav1.ObjectMeta) error {
			return resource.Create(ctx, &v1beta1.ServiceBGPStatus{ObjectMeta: meta})
		},
		update: func(ctx context.Context, meta metav1.ObjectMeta, a v1beta1.Announcer, peers []string) error {
			return resource.UpdateStatus(ctx, &v1beta1.ServiceBGPStatus{ObjectMeta: meta, Status: v1beta1.BGPAnnouncement{Announcer: a, Peers: peers}})
		},
	}
}

// ofNode returns the label selector for a node's objects. If each speaker watched them all, the
// API server would send every write to every node.
func ofNode(node string) string {
	if !fitsLabel(node) {
		return "!" + v1beta1.LabelNode
	}
	return v1beta1.LabelNode + "=" + node
}

// fitsLabel is false for a node whose name is longer than a label's value can be.
func fitsLabel(node string) bool { return len(validation.IsValidLabelValue(node)) == 0 }
