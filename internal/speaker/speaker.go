// Package speaker joins the API to the components that announce addresses. One
// goroutine keeps a view of the cluster and hands each update to the components,
// which keep their own time and report back. It also decides what to write to the
// API, and an outbox sends that.
package speaker

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/go-kit/log/level"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config/store"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/dataplane"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/speaker/component"
	"berthlb.io/berth/internal/speaker/static"
)

const (
	// A pause after each turn of the loop gathers a burst of changes into fewer turns. It grows for
	// as long as the burst lasts. Failovers do not wait for it.
	minPause, maxPause = 10 * time.Millisecond, 160 * time.Millisecond
	// lastReportLimit bounds a stopping speaker's wait for the API server.
	lastReportLimit = time.Second
	// syncPoll is how often a starting speaker checks the watchers that do not wake its loop.
	syncPoll = 20 * time.Millisecond
	// waitReminder paces the log line that says what a starting speaker waits for.
	waitReminder = 10 * time.Second
)

var errListing = errors.New("listing the cluster")

// shared is what the speaker and its components all use.
type shared struct {
	*daemon.Daemon
	options Options
	wake    kube.Signal
	cluster *cluster
	writers *writers
}

type speaker struct {
	shared
	state      *store.State
	components component.Set[update]
	layer2     *layer2Component
	leases     *leases
	// essential must be synced before any component is updated. With Services missing,
	// the speaker would drop addresses that the others are keeping for this node.
	essential kube.Watchers

	// health is the result of the node's health check, and unready is why /readyz fails.
	health, unready daemon.Problem
	pulse           daemon.Pulse
}

// Run is the speaker. It returns nil once it has stopped cleanly after ctx ends.
func Run(ctx context.Context, d *daemon.Daemon, o Options) error {
	if o.static != "" {
		return static.Run(ctx, d, static.Options{Path: o.static, StateDir: o.stateDir, Layer2: o.layer2(o.bindAddr)})
	}
	wake := kube.NewSignal()
	s := &speaker{shared: shared{d, o, wake, newCluster(d, o, wake), newWriters(d, o.node, wake)}, state: store.NewState(d.Client, d.Namespace, o.node, d.Logger, d.Registry)}
	bgp := newBGP(s.shared)
	s.layer2, s.essential = newLayer2(s.shared), kube.Watchers{s.cluster, bgp.passwords}
	s.leases = newLeases(s.shared, func(addr netip.Addr) bool { _, held := s.layer2.held[addr]; return held })
	s.components = component.Set[update]{bgp, s.layer2}
	if o.dataplane {
		plane := newDataplane(s.shared, s.layer2)
		s.components, bgp.mayStart = component.Set[update]{plane, bgp, s.layer2}, plane.settled
		bgp.reach = &reach{plane: plane, others: bgp.others}
	} else {
		dataplane.Remove(d.LBClass, o.routingFor(d.LBClass), d.Logger)
	}
	s.components = append(s.components, newPrefixes(s.shared, s.layer2))
	watchers := kube.Watchers{s.essential, s.layer2.watchers, s.leases.mirror, s.writers.bgp.mirror, s.writers.report.mirror}
	s.unready.Set(errors.New("starting"))
	d.Ready.Add(watchers.Err)
	d.Ready.Add(s.unready.Err)
	d.Live.Add(s.pulse.Err)

	// These outlive ctx, for the handover.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	for _, run := range []func(context.Context){watchers.Run, s.writers.send, s.writers.heartbeat.run, s.leases.client.Run} {
		wg.Go(func() { run(background) })
	}
	wg.Go(func() { s.state.Run(background, s.writers.outbox) })
	if check := o.healthCheck(); check != nil {
		s.health.Set(errUnchecked)
		s.layer2.checkHealth = check.Once
		wg.Go(func() { s.followHealth(background, check) })
	}
	err := s.loop(ctx)
	// A speaker that merely restarts must move nothing.
	n := s.cluster.node(o.node)
	s.components.Stop(n != nil && !n.Cordoned && n.Conditions&(eligibility.ShuttingDown|eligibility.Deleted) == 0)
	stop()
	wg.Wait()
	if len(bgp.peers.All()) > 0 {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastReportLimit)
		defer cancel()
		s.writers.report.flush(last)
	}
	return err
}

// loop takes turns until ctx ends or a component fails. The last turn comes after ctx has ended.
func (s *speaker) loop(ctx context.Context) error {
	remindAt := time.Now().Add(waitReminder)
	for pause := minPause; ; {
		var poll <-chan time.Time
		if !s.layer2.watchers.Synced() || s.essential.Synced() && s.leases.awaited() {
			poll = time.After(syncPoll)
		} else if s.layer2.announcer == nil {
			poll = time.After(time.Until(remindAt))
		}
		stopping := ctx.Err() != nil
		if err := s.turn(stopping); err != nil || stopping {
			return err
		}
		s.pulse.During(func() { s.writers.reconcile(s.in) })
		if s.layer2.waiting != nil && !time.Now().Before(remindAt) {
			level.Warn(s.Logger).Log("msg", "waiting to start", "err", s.layer2.waiting)
			remindAt = time.Now().Add(waitReminder)
		}
		s.wait(ctx, nil, time.After(pause))
		pause = min(2*pause, maxPause)
		if len(s.wake) == 0 || s.layer2.announcer == nil {
			pause = minPause
		}
		s.wait(ctx, s.wake, poll)
	}
}

// wait returns on wake, at the deadline or when ctx ends. It keeps the status objects going meanwhile.
// Those start no turn, or each Service's report would delay the next one's announcement.
func (s *speaker) wait(ctx context.Context, wake kube.Signal, deadline <-chan time.Time) {
	for {
		select {
		case <-s.writers.wake:
			s.pulse.During(func() { s.writers.reconcileStatuses(s.in) })
			continue
		case <-wake:
		case <-deadline:
		case <-ctx.Done():
		}
		return
	}
}

// in reports whether all that the components were last told belongs to one history of etcd.
func (s *speaker) in(history context.Context) bool {
	return s.cluster.in(history) && s.leases.in(history)
}

// turn hands the cluster's changes to the components.
func (s *speaker) turn(stopping bool) error {
	s.pulse.Busy()
	defer s.pulse.Idle()
	if !s.essential.Synced() || s.leases.awaited() {
		s.layer2.waiting = cmp.Or(s.essential.Err(), errListing)
		return nil
	}
	health := s.health.Err()
	if errors.Is(health, errUnchecked) {
		s.layer2.waiting = health
		s.unready.Set(health)
		return nil
	}
	u := s.cluster.update(s.leases.follow)
	u.healthy, u.stopping = health == nil, stopping
	s.writers.note(u, s.cluster.node(s.options.node))
	if u.before != nil {
		s.state.Report(s.cluster.model)
	}
	err := s.components.Update(u)
	s.leases.tell() // Layer 2 may have taken or released an address.
	s.unready.Set(s.components.Ready())
	return err
}
