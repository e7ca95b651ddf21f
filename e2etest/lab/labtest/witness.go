package labtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"berthlb.io/berth/api/v1alpha1"
)

// A Witness watches every Service, and so sees changes too brief for polling.
type Witness struct {
	// stop ends the watch, and returns when it has ended.
	stop func()

	mu       sync.Mutex
	services map[types.UID]*holder // those with an address
	holders  map[string][]*holder
	// changes lists each time that a Service lost an address.
	changes []string
	// duplicates lists each time that an address gained a holder with no right to share it.
	duplicates []string
	lastGain   time.Time
	// lastAnnounced is when a Service last became announced.
	lastAnnounced time.Time
}

type holder struct {
	name, sharingKey string
	addrs            []string
	ports            []corev1.ServicePort
	announced        bool
}

// Witness starts a Witness, which outlasts restarts of the API server.
func (l *Lab) Witness() *Witness {
	l.T.Helper()
	w := &Witness{services: map[types.UID]*holder{}, holders: map[string][]*holder{}}
	l.watch(w)
	return w
}

func (l *Lab) watch(w *Witness) {
	l.T.Helper()
	services := l.Kube.CoreV1().Services("")
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.ResourceVersion, o.Limit = "", 0
			return services.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return services.Watch(ctx, o)
		},
	}, &corev1.Service{}, witnessStore{w}, cache.ReflectorOptions{Backoff: &wait.Backoff{Duration: 50 * time.Millisecond}})
	ctx, cancel := context.WithCancel(l.T.Context())
	var running sync.WaitGroup
	running.Go(func() { reflector.RunWithContext(ctx) })
	w.stop = func() { cancel(); running.Wait() }
	l.Eventually("the witness to list", func() error {
		if reflector.LastSyncResourceVersion() == "" {
			return errors.New("it has not")
		}
		return nil
	})
}

// mark notes who has which address. What it returns makes the witness expect that again.
func (w *Witness) mark() (rewind func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	services := maps.Clone(w.services)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.services, w.holders = services, map[string][]*holder{}
		for _, h := range services {
			for _, addr := range h.addrs {
				w.holders[addr] = append(w.holders[addr], h)
			}
		}
	}
}

func (w *Witness) forget(uid types.UID) {
	if h := w.services[uid]; h != nil {
		for _, addr := range h.addrs {
			w.holders[addr] = slices.DeleteFunc(w.holders[addr], func(other *holder) bool { return other == h })
		}
		delete(w.services, uid)
	}
}

func (w *Witness) see(s *corev1.Service) {
	now := &holder{name: s.Namespace + "/" + s.Name, sharingKey: s.Annotations["metallb.io/allow-shared-ip"], ports: s.Spec.Ports}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		now.addrs = append(now.addrs, ingress.IP)
	}
	now.announced = meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.ConditionAnnounced)
	old := cmp.Or(w.services[s.UID], &holder{})
	if now.announced && !old.announced {
		w.lastAnnounced = time.Now()
	}
	before := old.addrs
	if slices.ContainsFunc(before, func(addr string) bool { return !slices.Contains(now.addrs, addr) }) {
		w.changes = append(w.changes, fmt.Sprintf("%s went from %v to %v", now.name, before, now.addrs))
	}
	w.forget(s.UID)
	for _, addr := range now.addrs {
		if !slices.Contains(before, addr) {
			w.gain(now, addr)
		}
		w.holders[addr], w.services[s.UID] = append(w.holders[addr], now), now
	}
}

func (w *Witness) gain(h *holder, addr string) {
	w.lastGain = time.Now()
	for _, other := range w.holders[addr] {
		if !h.mayShare(other) {
			w.duplicates = append(w.duplicates, fmt.Sprintf("%s was held by %s and %s", addr, other.name, h.name))
		}
	}
}

func (h *holder) mayShare(other *holder) bool {
	return h.sharingKey != "" && h.sharingKey == other.sharingKey && !slices.ContainsFunc(h.ports, func(p corev1.ServicePort) bool {
		return slices.ContainsFunc(other.ports, func(q corev1.ServicePort) bool { return p.Port == q.Port && p.Protocol == q.Protocol })
	})
}

// witnessStore is what a reflector fills.
type witnessStore struct{ *Witness }

func (w witnessStore) apply(obj any, f func(*corev1.Service)) error {
	s, ok := obj.(*corev1.Service)
	if !ok {
		return fmt.Errorf("a watch of Services brought a %T", obj)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f(s)
	return nil
}

func (w witnessStore) Add(obj any) error    { return w.apply(obj, w.see) }
func (w witnessStore) Update(obj any) error { return w.apply(obj, w.see) }
func (w witnessStore) Resync() error        { return nil }

func (w witnessStore) Delete(obj any) error {
	return w.apply(obj, func(s *corev1.Service) { w.forget(s.UID) })
}

// Replace drops what is gone first, since its addresses may have passed on.
func (w witnessStore) Replace(objs []any, _ string) (err error) {
	w.mu.Lock()
	gone := maps.Clone(w.services)
	w.mu.Unlock()
	for _, obj := range objs {
		err = errors.Join(err, w.apply(obj, func(s *corev1.Service) { delete(gone, s.UID) }))
	}
	for uid := range gone {
		err = errors.Join(err, w.Delete(&corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: uid}}))
	}
	for _, obj := range objs {
		err = errors.Join(err, w.Add(obj))
	}
	return err
}

// Served counts the Services that have an address.
func (w *Witness) Served() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.services)
}

// Announced counts the Services whose status says that they are announced, and returns when the last one's came to.
func (w *Witness) Announced() (n int, last time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.services {
		if h.announced {
			n++
		}
	}
	return n, w.lastAnnounced
}

// AwaitServed waits until at least n Services have an address, and returns when the last got its.
func (l *Lab) AwaitServed(w *Witness, n int) time.Time {
	l.T.Helper()
	l.Within(3*time.Minute, fmt.Sprint(n, " Services with addresses"), func() error {
		if got := w.Served(); got < n {
			return fmt.Errorf("%d have one", got)
		}
		return nil
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastGain
}

// Unchanged fails if a Service has lost an address, however briefly.
func (w *Witness) Unchanged() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.changes) > 0 {
		return fmt.Errorf("%d addresses changed; first, %s", len(w.changes), w.changes[0])
	}
	return nil
}

// Distinct fails if two Services have had one address at the same time, and no right to share it.
func (w *Witness) Distinct() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.duplicates) > 0 {
		return fmt.Errorf("%d duplicates; first, %s", len(w.duplicates), w.duplicates[0])
	}
	return nil
}
