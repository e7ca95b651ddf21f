package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/service"
)

// Announcer is a ServiceL2Status or ServiceBGPStatus: a node's report that it announces a Service.
type Announcer struct {
	Name    string // of the object
	Service service.Key
	// Node is empty until the object has a status.
	Node string
	// creator is the node that the object's label names. It is empty if that name is too long for a label.
	creator string
	Created time.Time
	BGP     bool
	// Move is what brought the Service to the node, on layer 2. It is nil after a first placement.
	Move *v1alpha1.Move
}

// OnLayer2 translates a ServiceL2Status.
func OnLayer2(s *v1beta1.ServiceL2Status) *Announcer {
	a := announcerOf(s, s.Status.Announcer, false)
	if moves := v1alpha1.ParseMoves(s.Annotations[v1alpha1.AnnotationMove]); len(moves) == 1 {
		a.Move = &moves[0]
	}
	return a
}

// ByBGP translates a ServiceBGPStatus.
func ByBGP(s *v1beta1.ServiceBGPStatus) *Announcer { return announcerOf(s, s.Status.Announcer, true) }

func announcerOf(obj metav1.Object, status v1beta1.Announcer, bgp bool) *Announcer {
	// An object is created first, and gets its status in a second write.
	return &Announcer{
		Service: service.Key{
			Namespace: cmp.Or(status.ServiceNamespace, obj.GetLabels()[v1beta1.LabelServiceNamespace]),
			Name:      cmp.Or(status.ServiceName, obj.GetLabels()[v1beta1.LabelServiceName]),
		},
		Node: status.Node, creator: obj.GetLabels()[v1beta1.LabelNode], Created: obj.GetCreationTimestamp().Time, Name: obj.GetName(), BGP: bgp,
	}
}

func (a *Announcer) author() string { return cmp.Or(a.Node, a.creator) }

// Advertises reports whether a node says that it advertises a Service by BGP.
func (t *Tracker) Advertises(key service.Key, node string) bool {
	return slices.ContainsFunc(t.announcers[key], func(a *Announcer) bool { return a.BGP && a.Node == node })
}

// Holder returns the report of the node that announces a Service on layer 2, or nil. During
// a move, two nodes report. The newer report wins, unless its speaker's Lease has expired.
func (t *Tracker) Holder(key service.Key) *Announcer {
	return t.latestOnLayer2(key, func(a *Announcer) bool { return a.Node != "" })
}

// Superseded reports whether another report on layer 2 goes before a, or will once it has a status.
func (t *Tracker) Superseded(a *Announcer) bool {
	return t.latestOnLayer2(a.Service, func(*Announcer) bool { return true }) != a
}

func (t *Tracker) latestOnLayer2(key service.Key, counts func(*Announcer) bool) (latest *Announcer) {
	for _, a := range t.announcers[key] {
		if !a.BGP && counts(a) && (latest == nil || t.supersedes(a, latest)) {
			latest = a
		}
	}
	return latest
}

func (t *Tracker) supersedes(a, b *Announcer) bool {
	if gone := t.gone(b.author()); gone != t.gone(a.author()) {
		return gone
	}
	return !a.Created.Before(b.Created)
}

// A Verdict's message names the holder between these.
const holderPrefix, holderSuffix = "announced from node ", " on layer 2"

// HolderIn returns the node that the message of a Verdict names as the holder, if any. It
// is for tenants only: they can read just the Service, and no field of that names the node.
func HolderIn(message string) string {
	_, rest, _ := strings.Cut(message, holderPrefix)
	if node, _, found := strings.Cut(rest, holderSuffix); found {
		return node
	}
	return ""
}
