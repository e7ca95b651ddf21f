package controller

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/go-kit/log/level"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/controller/desired"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
)

// serviceWriter makes each Service show what has been decided for it.
type serviceWriter struct {
	*shared
	served    map[kube.Key]*serviceState
	confirmer confirmer
}

// serviceState is what the controller remembers of a Service that it serves.
type serviceState struct {
	history desired.History
	// unconfirmed is true from queueing a status write until the Service is seen to change. Each
	// write has the resource version as its precondition, so an older one cannot land after that.
	unconfirmed bool
	// allocatedAt is when the Service got an address that its status does not show yet.
	allocatedAt time.Time
}

// A write of annotations alone is counted apart, because its failure does no immediate harm.
const statusWrites, annotationWrites = "Service status", "Service annotations"

var priorities = [...]kube.Priority{desired.Routine: kube.Normal, desired.AddressChange: kube.High, desired.Revocation: kube.Urgent}

// observe passes a change of a Service to the allocator.
func (s *serviceWriter) observe(c kube.Change[desired.Observed]) {
	s.metrics.countService(c.Old, c.New)
	s.allocator.SetExternalIPs(c.Key, cmp.Or(c.New, &desired.Observed{}).ExternalIPs)
	if c.New == nil || c.New.Service == nil {
		delete(s.served, c.Key)
		delete(s.confirmer.doubted, c.Key)
		s.allocator.DeleteService(c.Key)
		return
	}
	s.warnOfMisspelling(c)
	if s.served[c.Key] == nil {
		s.served[c.Key] = &serviceState{}
	}
	s.served[c.Key].unconfirmed = false
	s.allocator.SetService(c.New.Service)
}

// warnOfMisspelling makes an Event when a Service comes with a misspelt annotation, or gets one. A
// Service that already has a condition when it is first seen has had its Event from an earlier leader.
func (s *serviceWriter) warnOfMisspelling(c kube.Change[desired.Observed]) {
	news := c.New.Allocated == nil
	if s.served[c.Key] != nil && c.Old != nil && c.Old.Subject.UID == c.New.Subject.UID {
		news = c.Old.Misspelt != c.New.Misspelt
	}
	if news && c.New.Misspelt != "" {
		s.publish(c.New.Subject, []desired.Event{{Warning: true, Reason: v1alpha1.EventUnknownAnnotation, Message: c.New.Misspelt}})
	}
}

// confirmed reports whether the view shows every status write that has been queued.
func (s *serviceWriter) confirmed() bool {
	for _, state := range s.served {
		if state.unconfirmed {
			return false
		}
	}
	return true
}

// sync queues the writes for the Services that have changed, or have a new decision or verdict. It returns those Services.
func (s *serviceWriter) sync(c changes, decided []kube.Key, now time.Time) iter.Seq[kube.Key] {
	var changed []kube.Key
	for _, change := range c.services {
		changed = append(changed, change.Key)
	}
	for _, key := range slices.Concat(changed, decided) {
		if outcome := s.allocator.Outcome(key); outcome != nil {
			s.tracker.SetService(key, s.view.services.Get(key).Service, outcome.Addrs)
		} else {
			s.tracker.SetService(key, nil, nil)
		}
	}
	// Decisions come oldest first, and are written in that order. A new leader has a decision
	// for every Service, so the Services without an address go first.
	waiting := slices.DeleteFunc(slices.Clone(decided), func(key kube.Key) bool { return len(s.view.services.Get(key).Service.Addrs) > 0 })
	synced := map[kube.Key]bool{}
	for _, key := range slices.Concat(waiting, decided, changed, s.tracker.Stale(), s.confirmer.due(now)) {
		if !synced[key] {
			synced[key] = true
			s.queue(key, s.update(key, c.reportsListed, now), now)
		}
	}
	return maps.Keys(synced)
}

// update returns the write that a Service needs, or nil.
func (s *serviceWriter) update(key kube.Key, reportsListed bool, now time.Time) *desired.Update {
	o, outcome, state := s.view.services.Get(key), s.allocator.Outcome(key), s.served[key]
	if o != nil && o.Service == nil {
		return desired.Cleanup(o)
	}
	if outcome == nil {
		delete(s.confirmer.doubted, key)
		return nil
	}
	s.metrics.timeAllocation(state, o, outcome, now)
	u := desired.Next(o, s.decision(o, outcome, reportsListed, now), &state.history, now)
	state.unconfirmed = state.unconfirmed || u != nil && u.ChangesStatus()
	// No write can still put a lost address into the status, so the allocator may reuse it.
	if !state.unconfirmed && s.allocator.Lingering(key) {
		s.allocator.SetService(o.Service)
		s.view.wake.Raise()
	}
	return u
}

// decision leaves the Announced and Egress conditions as they are until the speakers' reports have been listed.
func (s *serviceWriter) decision(o *desired.Observed, outcome *allocator.Outcome, reportsListed bool, now time.Time) desired.Decision {
	d := desired.Decision{Outcome: outcome, Verdict: status.Unreported, Egress: o.StandingEgress()}
	switch c := o.Announced; {
	case reportsListed || s.settings.AllocateOnly || len(outcome.Addrs) == 0:
		var working status.Families
		d.Verdict, working = s.tracker.Judge(o.Subject.Key)
		s.confirmer.confirm(o.Service, d.Verdict, working, now)
		d.Outcome = s.allocator.Outcome(o.Subject.Key)
		d.Egress = s.tracker.Egress(o.Subject.Key, d.Outcome.Record)
	case c != nil && len(iprange.Except(outcome.Addrs, o.Service.Addrs)) == 0:
		d.Verdict = status.Verdict{Status: c.Status, Reason: c.Reason, Message: c.Message}
	case d.Egress.Reason != "":
		d.Egress = status.EgressUnreported // What it shows is about other addresses.
	}
	if reportsListed {
		d.Speakers = s.tracker
	}
	for _, a := range o.Service.Record.Assignments {
		if host, occupied := s.allocator.Occupant(a.Addr); occupied && (a.Tentative || s.allocator.GaveUp(o.Subject.Key, a.Addr)) && !slices.Contains(outcome.Addrs, a.Addr) {
			d.PassedOver = append(d.PassedOver, host)
		}
	}
	return d
}

// queue makes u the only pending write of a Service. A nil Update leaves it none.
func (s *serviceWriter) queue(key kube.Key, u *desired.Update, now time.Time) {
	target, other := kube.Target{What: statusWrites, Key: key}, kube.Target{What: annotationWrites, Key: key}
	if u != nil && !u.ChangesStatus() {
		target, other = other, target
	}
	s.outbox.Cancel(other)
	if u == nil {
		s.outbox.Cancel(target)
		return
	}
	o := s.view.services.Get(key)
	s.outbox.Put(kube.Write{
		Target: target, Priority: priorities[u.Urgency], Delay: u.Delay, Subject: &o.Subject, Rivals: o.Rivals,
		SeenIn: s.view.services, Change: kube.DigestOf(u.Content()), Version: o.Version,
		Send: func(ctx context.Context) error {
			whole, err := sendPatches(ctx, s.Client, key, u.Patches(now))
			if whole {
				s.publish(o.Subject, u.Events)
				u.Events = nil // The outbox may send the write again.
			}
			return err
		},
	})
}

func (s *serviceWriter) publish(subject kube.Subject, events []desired.Event) {
	for _, e := range events {
		record, logger := s.outbox.Normal, level.Info(s.Logger)
		if e.Warning {
			record, logger = s.outbox.Warning, level.Warn(s.Logger)
		}
		record(subject, e.Reason, e.Message)
		logger.Log("msg", e.Message, "event", e.Reason, "kind", subject.Kind, "object", subject.Key)
	}
}

// An internal error within quickFailure is a rejected patch. A later one is a webhook that hangs.
const quickFailure = time.Second

// sendPatches tries each patch until the server accepts one. It reports whether that one had the whole status.
func sendPatches(ctx context.Context, c *kube.Client, key kube.Key, patches []desired.Patch) (whole bool, err error) {
	var first error
	for _, p := range patches {
		began := time.Now()
		err = kube.Services.In(c, key.Namespace).Patch(ctx, key.Name, kube.StrategicPatch(p), "status")
		// etcd's limit on an object's size is reported as an internal error.
		if !kube.Refused(err) && (!apierrors.IsInternalError(err) || time.Since(began) > quickFailure) {
			return err == nil && len(p.Status.Conditions) == len(patches[0].Status.Conditions), err
		}
		first = cmp.Or(first, err)
	}
	return false, first
}
