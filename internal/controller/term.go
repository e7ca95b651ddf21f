package controller

import (
	"context"
	"time"

	"github.com/go-kit/log/level"

	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/leader"
)

// writesAtOnce keeps the API server busy without crowding out its other clients.
const writesAtOnce = 12

// term is the controller while it leads. The next term starts again from what the API server has.
type term struct {
	*shared
	config   configuration
	speakers speakerFeed
	services serviceWriter
	leases   leaseWriter
	prefixes prefixFeed
	reports  objectReports
	periodic periodicSync
	garbage  garbageCollector
}

// shared is what all parts of a term use.
type shared struct {
	*controller
	allocator *allocator.Allocator
	tracker   *status.Tracker
	outbox    *kube.Outbox
}

func newTerm(c *controller, number int32) *term {
	s := &shared{
		controller: c,
		allocator:  allocator.New(c.settings.Allocator(number)),
		tracker:    status.NewTracker(),
		// Events carry MetalLB's name, because users filter by it.
		outbox: kube.NewOutbox(c.Client, "metallb-controller", ""),
	}
	s.outbox.Troubled, s.tracker.AllocateOnly = c.view.wake, c.settings.AllocateOnly
	return &term{
		shared:   s,
		config:   configuration{shared: s},
		speakers: speakerFeed{shared: s},
		services: serviceWriter{shared: s, served: map[kube.Key]*serviceState{}, confirmer: confirmer{s, map[kube.Key]time.Time{}}},
		leases:   newLeaseWriter(s),
		prefixes: prefixFeed{shared: s},
		reports:  objectReports{shared: s, queued: map[config.Ref]string{}, granted: map[config.Ref]bool{}},
		periodic: newPeriodicSync(s),
		garbage:  garbageCollector{s},
	}
}

// lead runs the event loop until ctx ends. That includes a restore of etcd, which makes
// the state of the allocator invalid.
func (t *term) lead(ctx context.Context, lease *leader.Term, fresh bool) {
	history := t.Client.History()
	if !t.catchUp(ctx, lease, fresh) {
		return
	}
	t.metrics.leading.Set(1)
	defer t.metrics.stepDown()

	mayWrite := func() bool { return lease.Valid() && history.Err() == nil && t.view.services.Current() }
	defer kube.Background(ctx,
		func(ctx context.Context) { t.outbox.Run(ctx, writesAtOnce, mayWrite) },
		func(ctx context.Context) { t.state.Run(ctx, t.outbox) })()

	all := t.view.update(true)
	t.config.load()
	defer t.config.stepDown()
	t.turn(all)
	level.Info(t.Logger).Log("msg", "loaded all assignments", "services", len(t.services.served), "pools", len(t.config.model.Pools))
	for t.sleep(ctx) {
		t.turn(t.view.update(false))
	}
	// If the view shows every write of this term, the next leader need only catch up with it.
	if history.Err() == nil && !t.config.storing && t.services.confirmed() {
		lease.Checkpoint = t.view.allocationInputs().Checkpoint()
	}
}

// turn is one turn of the event loop.
func (t *term) turn(c changes) {
	t.pulse.Busy()
	defer t.pulse.Idle()
	now := time.Now()

	t.feedAllocator(c)
	t.speakers.feedTracker(c, now)
	t.feedWithheld(c)
	if t.config.outdated(c, t.periodic.allowed(now)) {
		t.resolve(nil)
	}
	if prefixes := t.prefixes.changed(c, t.config.model, now); len(prefixes) > 0 {
		t.resolve(prefixes)
	}
	decided := t.allocator.Settle(now)

	t.leases.sync(now)
	t.config.store(c.config.Stored)
	synced := t.services.sync(c, decided, now)
	// A report counts once the Service that was announced with the address has left it.
	if t.feedWithheld(c) {
		t.view.wake.Raise()
	}
	if due := t.periodic.deadline(t.config.model); !due.IsZero() && !now.Before(due) {
		t.reports.setUsage(t.periodic.run(t.config.model, now))
	}
	if c.reportsListed && !t.settings.AllocateOnly {
		t.reports.setSessions(t.tracker.Sessions(), now)
	}
	t.reports.sync(c.config.Touched, now)
	t.garbage.collect(c, synced)
	if c.secret && !t.settings.AllocateOnly {
		t.speakers.ensureSecret()
	}
}

func (t *term) resolve(prefixes map[config.Ref]config.Prefixes) {
	t.config.resolve(prefixes)
	t.reports.setModel(t.config.model, t.config.records)
}

func (t *term) feedAllocator(c changes) {
	t.leases.observe(c.leases)
	if c.config.Central || len(c.namespaces) > 0 {
		t.allocator.NoteEdit()
	}
	for _, ns := range c.namespaces {
		if ns.New == nil {
			t.allocator.DeleteNamespace(ns.Key.Name)
		} else {
			t.allocator.SetNamespace(ns.Key.Name, *ns.New)
		}
	}
	for _, n := range c.nodes {
		t.allocator.SetNodeAddrs(addrsOf(n.Old), addrsOf(n.New))
	}
	for _, s := range c.speakers {
		t.allocator.SetLinkAddrs(inventory.LinkAddrs(s.Old), inventory.LinkAddrs(s.New))
	}
	for _, s := range c.services {
		t.services.observe(s)
	}
}

// feedWithheld tells the allocator what the speakers withhold, and reports whether that may be news.
func (t *term) feedWithheld(c changes) bool {
	// Until the Leases are listed, a dead speaker's report would be believed.
	if !c.reportsListed || !t.tracker.OccupantsChanged() {
		return false
	}
	t.allocator.SetWithheld(t.tracker.Occupants())
	return true
}

// sleep waits for a change or a deadline, and reports false if ctx ended.
func (t *term) sleep(ctx context.Context) bool {
	var timer <-chan time.Time
	if next := kube.Earliest(t.allocator.Deadline(), t.speakers.deadline(), t.prefixes.deadline, t.services.confirmer.deadline(), t.periodic.deadline(t.config.model)); !next.IsZero() {
		timer = time.After(time.Until(next))
	}
	select {
	case <-ctx.Done():
	case <-t.view.wake:
	case <-timer:
	}
	return ctx.Err() == nil
}

// catchUp waits until the view shows every write of earlier leaders, and reports false if ctx ended.
// Fresh says that the view was first listed after this term began.
func (t *term) catchUp(ctx context.Context, lease *leader.Term, fresh bool) bool {
	for !t.view.inputs.Synced() {
		select {
		case <-ctx.Done():
			return false
		case <-t.view.wake:
		}
	}
	t.view.awaitSpeakers(ctx)
	for backoff := kube.Backoff(); ; {
		err := t.periodic.load(ctx)
		if inputs := t.view.allocationInputs(); err == nil && (!fresh || !inputs.ListedSince(lease.Version)) {
			err = inputs.CatchUp(ctx, lease.PreviousCheckpoint, lease.Version)
		}
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			level.Warn(t.Logger).Log("msg", "cannot load the assignments; retrying", "err", err)
		}
		if !kube.Sleep(ctx, backoff.Step()) {
			return false
		}
	}
}
