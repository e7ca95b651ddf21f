package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Key names an object.
type Key = types.NamespacedName

// Signal wakes an event loop. Any number of calls to Raise make one wake-up.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Watcher is a Mirror of any type, or a group of them.
type Watcher interface {
	// Run watches until ctx ends.
	Run(ctx context.Context)
	// Synced reports whether the first list has arrived.
	Synced() bool
	// Err returns why the view is missing or may be out of date, or nil.
	Err() error
}

// Change is what happened to one object. Old is nil if it is new, and New is nil
// if it is gone.
type Change[V any] struct {
	Key      Key
	Old, New *V
}

// Mirror keeps a plain value for each object of a kind, and not the object.
//
// One goroutine consumes a Mirror. What Get and All show it changes only when it
// calls Changes, so it needs no lock, and however far it falls behind it has at
// most one change to handle for each object.
type Mirror[V any] struct {
	// Equal decides which updates Changes leaves out. The default is reflect.DeepEqual.
	Equal func(a, b *V) bool

	name   string
	id     string // distinguishes it from other Mirrors of the kind
	watch  func(context.Context)
	newest func(context.Context) (object, list string, err error)
	wake   Signal
	relist Signal
	// open ends with Close.
	open  context.Context
	close context.CancelFunc

	// current is the consumer's view, and consumed is how far that has come.
	current  map[Key]*V
	consumed position

	// The feed writes the rest, under mu.
	mu       sync.Mutex
	pending  map[Key]*V // nil for an object that is gone
	whole    bool       // pending lists all that exists
	received position
	absent   bool
	// broken is why no watch runs. suspect is why a running watch may be useless.
	// unanswered is why the last probe failed.
	broken, suspect, unanswered error
}

// position is how far a Mirror has followed the API server.
type position struct {
	// history is the Client.History of the last list, or nil before the first.
	history context.Context
	// version is that of the last list or event. lastWrite is that of the last write to one of
	// the objects, which every other Mirror of them reaches too.
	version, lastWrite string
}

// NewMirror returns a Mirror of r that raises wake when it has changes.
// Translate runs on another goroutine. It returns nil for an object to ignore;
// its result must not change afterwards, and should not point into the object.
//
// A custom kind whose CRD is not installed is mirrored as empty until it is. No
// other failure takes anything out of a Mirror.
func NewMirror[T Object, V any](r Resource[T], wake Signal, translate func(T) *V) *Mirror[V] {
	m := &Mirror[V]{
		Equal:   deepEqual[V],
		name:    r.resource,
		id:      path.Join(r.namespace, r.resource, r.filter.FieldSelector, r.filter.LabelSelector),
		newest:  r.newest,
		wake:    wake,
		relist:  NewSignal(),
		current: map[Key]*V{},
		pending: map[Key]*V{},
	}
	m.open, m.close = context.WithCancel(context.Background())
	m.watch = (&feed[T, V]{source: r, mirror: m, translate: translate}).run
	return m
}

func deepEqual[V any](a, b *V) bool { return reflect.DeepEqual(a, b) }

// Whole is the translate function that keeps the object itself, without its managedFields.
func Whole[T Object](obj T) T {
	obj.SetManagedFields(nil)
	return obj
}

// Run implements Watcher.
func (m *Mirror[V]) Run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(m.open, stop)()
	m.watch(ctx)
}

// Close ends the watch of objects that the consumer needs no more, and frees their values.
// The consumer must not read the Mirror afterwards.
func (m *Mirror[V]) Close() {
	m.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current, m.pending = nil, map[Key]*V{}
}

// Synced implements Watcher. Call it before Changes, not after.
func (m *Mirror[V]) Synced() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.received.history != nil
}

// Absent reports whether the kind's CRD is not installed.
func (m *Mirror[V]) Absent() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.absent
}

// Err implements Watcher.
func (m *Mirror[V]) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch err := cmp.Or(m.broken, m.suspect, m.unanswered); {
	case m.open.Err() != nil:
	case err != nil:
		return fmt.Errorf("watching %s: %w", m.name, err)
	case m.received.history == nil:
		return fmt.Errorf("%s have not been listed yet", m.name)
	}
	return nil
}

// Current reports whether a watch runs, and the consumer has read the list that it started from.
// Otherwise the consumer's decisions may rest on data that a restore of etcd has undone.
func (m *Mirror[V]) Current() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listed() && m.broken == nil && !m.whole
}

// listed reports whether the last list is of the present history. The caller holds the lock.
func (m *Mirror[V]) listed() bool {
	return m.received.history != nil && m.received.history.Err() == nil
}

func (m *Mirror[V]) suspected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.suspect != nil
}

// requestRelist says that the server has a version of an object that the watch has missed.
func (m *Mirror[V]) requestRelist() { m.relist.Raise() }

// Changes brings the consumer's view up to date, and returns how it changed.
func (m *Mirror[V]) Changes() []Change[V] {
	m.mu.Lock()
	pending, whole := m.pending, m.whole
	m.consumed = m.received
	if len(pending) == 0 && !whole {
		m.mu.Unlock()
		return nil
	}
	m.pending, m.whole = map[Key]*V{}, false
	m.mu.Unlock()

	equal := m.Equal
	if whole {
		// After a restore of etcd, one resource version may stand for two states.
		equal = deepEqual
		for key := range m.current {
			if _, listed := pending[key]; !listed {
				pending[key] = nil
			}
		}
	}
	changes := make([]Change[V], 0, len(pending))
	for key, v := range pending {
		old := m.current[key]
		switch {
		case old == v, old != nil && v != nil && equal(old, v):
			continue
		case v == nil:
			delete(m.current, key)
		default:
			m.current[key] = v
		}
		changes = append(changes, Change[V]{key, old, v})
	}
	return changes
}

// Get returns an object's value as of the last call to Changes, or nil.
func (m *Mirror[V]) Get(key Key) *V { return m.current[key] }

// All yields the values as of the last call to Changes.
func (m *Mirror[V]) All() iter.Seq2[Key, *V] { return maps.All(m.current) }

// Values is All without the keys.
func (m *Mirror[V]) Values() iter.Seq[*V] { return maps.Values(m.current) }

// Len counts what All yields.
func (m *Mirror[V]) Len() int { return len(m.current) }

// Version returns the resource version that the last call to Changes came to.
func (m *Mirror[V]) Version() string { return m.consumed.version }

// History returns the Client.History that Version belongs to.
func (m *Mirror[V]) History() context.Context { return m.consumed.history }

// Newer reports whether resource version a is later than b. The empty version is
// the earliest.
func Newer(a, b string) bool {
	n, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return a != "" && b == ""
	}
	return n > 0
}

// Watchers is a group of Watchers that acts as one.
type Watchers []Watcher

// Run implements Watcher.
func (ws Watchers) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, w := range ws {
		wg.Go(func() { w.Run(ctx) })
	}
	wg.Wait()
}

// Synced implements Watcher.
func (ws Watchers) Synced() bool {
	return !slices.ContainsFunc(ws, func(w Watcher) bool { return !w.Synced() })
}

// Err implements Watcher.
func (ws Watchers) Err() error {
	var errs []error
	for _, w := range ws {
		errs = append(errs, w.Err())
	}
	return errors.Join(errs...)
}
