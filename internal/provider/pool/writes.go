package pool

import (
	"context"
	"sync"

	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/providers"
)

// Writes passes the provider's writes to an Outbox, and remembers the outcome of each. No call
// waits for a write, so a webhook that hangs in one namespace delays no other namespace.
type Writes struct {
	Outbox *kube.Outbox
	// Services and Slices are the Mirrors that show the results.
	Services, Slices kube.Follower
	// Tried is called after each attempt, so that the provider is called again. It must not block.
	Tried func(balancer.Owner)

	mu       sync.Mutex
	pending  map[kube.Target]*pending
	inFlight map[kube.Target]bool
}

// pending is a change that has not been seen to hold.
type pending struct {
	change  kube.Digest
	deletes bool
	// outcome is that of the last attempt. It is ErrUnsettled until one has succeeded or failed.
	outcome error
}

// part is a kind of object that a balancer is made of.
type part string

const (
	servicePart part = "Service"
	slicePart   part = "EndpointSlice"
)

func (p part) of(o balancer.Owner) kube.Target {
	return kube.Target{What: "balancer's " + string(p), Key: KeyOf(o)}
}

// put queues a write, and returns the outcome of the last attempt at the same change.
func (ws *Writes) put(id balancer.Identity, p part, w kube.Write, deletes bool) error {
	w.Target, w.SeenIn, w.Subject = p.of(id.Owner), ws.Services, new(SubjectOf(id))
	if p == slicePart {
		w.SeenIn = ws.Slices
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.pending == nil {
		ws.pending, ws.inFlight = map[kube.Target]*pending{}, map[kube.Target]bool{}
	}
	state := ws.pending[w.Target]
	if state == nil || state.change != w.Change {
		state = &pending{w.Change, deletes, providers.ErrUnsettled}
		ws.pending[w.Target] = state
	}
	send := w.Send
	w.Send = func(ctx context.Context) error {
		if !ws.begin(w.Target, state) {
			return nil
		}
		err := send(ctx)
		ws.end(w.Target, state, err)
		ws.Tried(id.Owner)
		return err
	}
	ws.Outbox.Put(w)
	return state.outcome
}

// begin reports false for a write that was withdrawn just as the Outbox took it.
func (ws *Writes) begin(t kube.Target, state *pending) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.pending[t] != state {
		return false
	}
	ws.inFlight[t] = true
	return true
}

func (ws *Writes) end(t kube.Target, state *pending, err error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.inFlight, t)
	if state.outcome = err; kube.LostRace(err) {
		state.outcome = providers.ErrUnsettled
	}
}

// cancel says that some parts need no write.
func (ws *Writes) cancel(o balancer.Owner, parts ...part) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, p := range parts {
		ws.drop(p.of(o))
	}
}

func (ws *Writes) drop(t kube.Target) {
	delete(ws.pending, t)
	ws.Outbox.Cancel(t)
}

// Forget withdraws an owner's writes.
func (ws *Writes) Forget(o balancer.Owner) { ws.cancel(o, servicePart, slicePart) }

// cancelUpdates withdraws an owner's writes, except deletions. It reports whether no write is in
// flight. One in flight could create an object after Delete has looked for it.
func (ws *Writes) cancelUpdates(o balancer.Owner) (idle bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	idle = true
	for _, t := range []kube.Target{servicePart.of(o), slicePart.of(o)} {
		if state := ws.pending[t]; state != nil && !state.deletes {
			ws.drop(t)
		}
		idle = idle && !ws.inFlight[t]
	}
	return idle
}
