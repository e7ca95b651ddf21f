package speaker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
)

// statusWriter keeps this node's status objects of one kind. After a takeover it also deletes
// the last holder's. It belongs to the event loop, and leaves the requests to the outbox.
type statusWriter struct {
	kind   statusKind
	node   string
	mirror *kube.Mirror[status]
	outbox *kube.Outbox

	// started allows writes. Until the speaker has taken back what it held, its old
	// objects would look stale.
	started bool
	// objects is what the mirror has for each Service.
	objects map[kube.Key][]*status
	// absent says that the kind has no CRD, and lists counts the times that the mirror listed again.
	absent bool
	lists  int

	desired map[kube.Key]*desired
	serial  uint64 // of the newest in desired
	dirty   map[kube.Key]bool
	// pending is each Service's writes in the outbox.
	pending map[kube.Key][]kube.Target
}

// desired is an announcement that the API should show.
type desired struct {
	*announcement
	progress
	// serial tells it from an equal one before it. Without that, a Service that comes
	// and goes would look to the outbox like a conflict with another writer.
	serial uint64
}

func newStatusWriter(kind statusKind, node string, outbox *kube.Outbox, wake kube.Signal) *statusWriter {
	return &statusWriter{
		kind: kind, node: node, mirror: kind.newMirror(wake), outbox: outbox,
		objects: map[kube.Key][]*status{}, desired: map[kube.Key]*desired{}, dirty: map[kube.Key]bool{}, pending: map[kube.Key][]kube.Target{},
	}
}

// set says how a Service is announced from here, or with nil that it is not.
func (w *statusWriter) set(service kube.Key, a *announcement) {
	c := w.desired[service]
	switch {
	case a == nil && c == nil, a != nil && c != nil && c.equal(a):
		return
	case a == nil:
		delete(w.desired, service)
	case c == nil:
		w.serial++
		w.desired[service] = &desired{a, progress{fresh: true}, w.serial}
	default:
		w.serial++
		c.fresh = c.fresh || a.move != nil && a.move != c.move
		c.announcement, c.serial = a, w.serial
	}
	w.dirty[service] = true
}

// readMirror takes in the mirror's changes.
func (w *statusWriter) readMirror() {
	current, version := w.mirror.Current(), w.mirror.Version()
	for _, c := range w.mirror.Changes() {
		if old := c.Old; old != nil {
			w.objects[old.service] = slices.DeleteFunc(w.objects[old.service], func(s *status) bool { return s == old })
			if len(w.objects[old.service]) == 0 {
				delete(w.objects, old.service)
			}
			w.dirty[old.service] = true
		}
		if c.New != nil {
			w.objects[c.New.service] = append(w.objects[c.New.service], c.New)
			w.dirty[c.New.service] = true
		}
	}
	// A CRD that comes back changes no object, but lets the missing ones be made.
	if absent := w.mirror.Absent(); absent != w.absent || !current && version != w.mirror.Version() {
		w.absent = absent
		w.lists++
		for service := range w.desired {
			w.dirty[service] = true
		}
	}
}

// reconcile brings the outbox up to date with the desired objects and the mirror.
func (w *statusWriter) reconcile() {
	synced := w.mirror.Synced()
	w.readMirror()
	if !w.started || !synced || len(w.dirty) == 0 {
		return
	}
	now := time.Now()
	for service := range w.dirty {
		w.reconcileService(service, now)
	}
	// A map never shrinks.
	w.dirty = map[kube.Key]bool{}
	if len(w.pending) == 0 {
		w.pending = map[kube.Key][]kube.Target{}
	}
}

func (w *statusWriter) reconcileService(service kube.Key, now time.Time) {
	s, c, name := situation{absent: w.absent, now: now}, w.desired[service], w.objectName(service, w.node)
	if c != nil {
		s.announcement, s.progress = c.announcement, c.progress
	}
	for _, o := range w.objects[service] {
		if o.node == w.node || o.name == name {
			s.own = append(s.own, o)
		}
	}
	steps, next, sendEvent := s.plan()
	if c != nil {
		c.progress = next
	}
	if sendEvent {
		// Tools that were written for MetalLB parse this message.
		w.outbox.Normal(kube.ServiceSubject(service, c.uid), "nodeAssigned", fmt.Sprintf("announcing from node %q with protocol %q", w.node, w.kind.protocol))
	}

	var targets []kube.Target
	for _, step := range steps {
		write := w.write(service, name, c, step)
		targets = append(targets, write.Target)
		w.outbox.Put(write)
	}
	for _, t := range w.pending[service] {
		if !slices.Contains(targets, t) {
			w.outbox.Cancel(t)
		}
	}
	if w.pending[service] = targets; targets == nil {
		delete(w.pending, service)
	}
}

// write returns the Write for a step. Name is for a new object, and c may be nil for withdraw.
func (w *statusWriter) write(service kube.Key, name string, c *desired, s step) kube.Write {
	write, o := kube.Write{SeenIn: w.mirror, Delay: s.delay}, s.object
	if o != nil {
		name = o.name
	} else if s.action == evict {
		name = w.objectName(service, c.move.From)
	}
	write.Target = kube.Target{What: w.kind.what(s.action), Key: kube.Key{Namespace: service.Namespace, Name: name}}
	if c != nil {
		write.Subject = new(kube.ServiceSubject(service, c.uid))
	}
	if s.deferrable {
		write.Priority = kube.Low
	}
	switch s.action {
	case create:
		write.Change, write.Version = kube.Digest(c.serial), strconv.Itoa(w.lists)
		write.Send = func(ctx context.Context) error { return w.kind.create(ctx, w.newMeta(service, name, s.move)) }
	case fill, correct:
		details := c.details
		write.Change, write.Version = kube.DigestOf(fmt.Sprint(o.uid, "/", c.serial)), o.version
		write.Send = func(ctx context.Context) error {
			announcer := v1beta1.Announcer{Node: w.node, ServiceName: service.Name, ServiceNamespace: service.Namespace}
			return w.kind.update(ctx, metav1.ObjectMeta{Name: name, ResourceVersion: o.version}, announcer, details)
		}
	case withdraw:
		write.Change = kube.DigestOf(o.uid)
		write.Send = func(ctx context.Context) error { return w.kind.remove(ctx, name, o.uid) }
	case evict:
		write.SeenIn = nil // The mirror has only this node's objects.
		write.Send = func(ctx context.Context) error { return w.kind.remove(ctx, name, "") }
	}
	return write
}

// objectName is the same in each try, so that a lost answer makes no second object. It also
// lets a node delete another's object without having seen it.
func (w *statusWriter) objectName(service kube.Key, node string) string {
	sum := sha256.Sum256([]byte(service.String() + "/" + node))
	return fmt.Sprintf("%s-%x", w.kind.prefix, sum[:8])
}

func (w *statusWriter) newMeta(service kube.Key, name, move string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{v1beta1.LabelServiceName: service.Name, v1beta1.LabelServiceNamespace: service.Namespace}}
	if move != "" {
		meta.Annotations = map[string]string{v1alpha1.AnnotationMove: move}
	}
	if fitsLabel(w.node) {
		meta.Labels[v1beta1.LabelNode] = w.node
	}
	return meta
}
