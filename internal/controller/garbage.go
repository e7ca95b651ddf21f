package controller

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/config/store"
	"berthlb.io/berth/internal/kube"
)

// sweepDelay gives a speaker time to remove its own report. It also gives a lagging view time
// to show that the Node or Service still exists.
const sweepDelay = 10 * time.Second

// garbageCollector deletes the speakers' reports on Nodes and Services that are gone, and those that
// another holder's has superseded, because a dead speaker cannot delete its own.
type garbageCollector struct{ *shared }

// collect takes the Services that have changed or have been judged again, as they are when a report or a heartbeat changes.
func (g garbageCollector) collect(c changes, services iter.Seq[kube.Key]) {
	for _, r := range c.requests {
		g.sweepRequest(r.Key, r.New)
	}
	for _, n := range c.nodes {
		g.sweepNode(n.Key.Name)
	}
	for _, s := range c.speakers {
		g.sweepNode(s.Key.Name)
	}
	for _, s := range c.states {
		g.sweepState(s.Key)
	}
	for _, h := range c.heartbeats {
		g.sweepHeartbeat(h.Key, h.New)
	}
	for _, a := range c.announcers {
		g.sweepAnnouncer(cmp.Or(a.New, a.Old), a.New != nil)
	}
	for key := range services {
		for _, a := range g.tracker.Announcers(key) {
			g.sweepAnnouncer(a, true)
		}
	}
	// On layer 2, the next holder's report supersedes that of a deleted node. Under BGP none does.
	if slices.ContainsFunc(c.nodes, func(n kube.Change[eligibility.Node]) bool { return n.Old == nil || n.New == nil }) {
		for a := range g.view.advertisers.Values() {
			g.sweepAnnouncer(a, true)
		}
		for key, h := range g.view.heartbeats.All() {
			g.sweepHeartbeat(key, h)
		}
	}
}

func (g garbageCollector) sweepHeartbeat(key kube.Key, h *status.Heartbeat) {
	deleteIf(g, h != nil && g.view.nodes.Get(kube.Key{Name: h.Node}) == nil, kube.Leases, g.view.heartbeats, "Lease", key)
}

func (g garbageCollector) sweepNode(node string) {
	gone := g.view.nodes.Get(kube.Key{Name: node}) == nil
	status := kube.Key{Namespace: g.Namespace, Name: node}
	deleteIf(g, gone && g.view.speakers.Get(status) != nil, kube.SpeakerStatuses, g.view.speakers, "SpeakerStatus", status)
	g.sweepState(kube.Key{Namespace: g.Namespace, Name: store.SpeakerStateName(node)})
}

func (g garbageCollector) sweepState(state kube.Key) {
	node, whole := strings.CutPrefix(state.Name, store.SpeakerStatePrefix)
	gone := g.view.states.Get(state) != nil && g.view.nodes.Get(kube.Key{Name: node}) == nil
	if !whole {
		// A long name has been shortened, so only the nodes can say whose it is.
		for key := range g.view.nodes.All() {
			gone = gone && store.SpeakerStateName(key.Name) != state.Name
		}
	}
	deleteIf(g, gone, kube.ConfigurationStates, g.view.states, "ConfigurationState", state)
}

func (g garbageCollector) sweepAnnouncer(a *status.Announcer, exists bool) {
	key, o := kube.Key{Namespace: g.Namespace, Name: a.Name}, g.view.services.Get(a.Service)
	unserved := o == nil || o.Service == nil
	if a.BGP {
		nodeGone := a.Node != "" && g.view.nodes.Get(kube.Key{Name: a.Node}) == nil
		deleteIf(g, exists && (unserved || nodeGone), kube.ServiceBGPStatuses, g.view.advertisers, "ServiceBGPStatus", key)
	} else {
		// If two nodes that cannot hear each other both hold the address, each writes its report again.
		deleteIf(g, exists && (unserved || g.tracker.Superseded(a)), kube.ServiceL2Statuses, g.view.announcers, "ServiceL2Status", key)
	}
}

// sweepRequest deletes a move request when it expires, in case its author has not.
func (g garbageCollector) sweepRequest(key kube.Key, created *time.Time) {
	target := kube.Target{What: "move requests", Key: key}
	if created == nil {
		g.outbox.Cancel(target)
		return
	}
	g.outbox.Put(kube.Write{
		Target: target, Priority: kube.Low, Delay: time.Until(created.Add(v1alpha1.MoveRequestLifetime)), SeenIn: g.view.requests,
		Send: func(ctx context.Context) error {
			return kube.ConfigMaps.In(g.Client, key.Namespace).Delete(ctx, key.Name, "")
		},
	})
}

func deleteIf[T kube.Object](g garbageCollector, garbage bool, kind kube.Kind[T], seenIn kube.Follower, what string, key kube.Key) {
	target := kube.Target{What: what, Key: key}
	if !garbage {
		g.outbox.Cancel(target)
		return
	}
	g.outbox.Put(kube.Write{
		Target: target, Priority: kube.Low, Delay: sweepDelay, SeenIn: seenIn, Change: kube.DigestOf("delete"),
		Send: func(ctx context.Context) error { return kind.In(g.Client, key.Namespace).Delete(ctx, key.Name, "") },
	})
}
