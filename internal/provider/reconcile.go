package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-kit/log/level"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/pool"
)

// inUse is the finalizer that keeps a LoadBalancerProvider for as long as it is needed to delete a balancer.
const inUse = "berthlb.io/in-use"

// decide reconciles an owner. If that drops the owner's operation, it cancels the writes made for it.
func (t *term) decide(owner balancer.Owner) *kube.Write {
	state := t.calls.byOwner[owner]
	if state == nil {
		return t.reconcile(owner)
	}
	state.wanted = false
	w := t.reconcile(owner)
	if !state.wanted {
		t.registry.writes.Forget(owner)
		state.expired = true
	}
	return w
}

// reconcile returns an owner's next write, or nil. When the write shows in the view, it runs again.
func (t *term) reconcile(owner balancer.Owner) *kube.Write {
	s := t.view.subject(t.Client, owner)
	if s == nil {
		if t.seeOff(owner) {
			t.forget(owner)
		}
		return nil
	}
	claim := s.claim()
	if name, found := claim.Unwanted(); found {
		return t.release(s, name)
	}
	if claim.Wanted == "" {
		t.forget(owner)
		return s.clear()
	}

	config, err := t.view.config(claim.Wanted, owner.Namespace)
	cluster, held := t.view.cluster(owner.Namespace), slices.Contains(claim.Held, claim.Wanted)
	var want, inForce *balancer.Desired
	if held && config != nil {
		inForce = s.inForce(cluster)
	}
	if err == nil {
		want, err = s.desired(cluster)
	}
	// inherited says that an earlier release has carried out these ports, and recorded nothing.
	inherited := false
	if err == nil && config.Spec.Pool != nil && s.targetsMachines() {
		if inherited = inForce == nil && held && claim.Proven && pool.Forwards(t.view.slices.Get(pool.KeyOf(owner)), want.Ports); inherited {
			inForce = want
		}
		err = t.view.ports.check(&want.Request, cluster.Nodes, inForce != nil && reflect.DeepEqual(inForce.Request, want.Request))
	}
	switch {
	case errors.Is(err, errListingPorts):
		t.refused(config, err, inForce, inherited) // The status stays as it is meanwhile.
		return nil
	case err != nil:
		return t.report(s, t.refused(config, err, inForce, inherited))
	case !held && config.DeletionTimestamp != nil:
		return t.report(s, balancer.Failed(balancer.Refuse(balancer.ProviderNotFound, "LoadBalancerProvider %s is being deleted", config.Name)))
	case config.UID != "" && config.DeletionTimestamp == nil && !slices.Contains(config.Finalizers, inUse):
		return nil // protectProvider is about to add it.
	case !held:
		return s.addFinalizer(v1alpha1.ProviderPrefix + claim.Wanted)
	}
	op := operation{config: config, id: claim.Identity, request: &want.Request}
	if inForce != nil {
		op.inForce = &inForce.Request
	}
	r := t.calls.get(op)
	if r == nil {
		return nil
	}
	if r.err == nil {
		return t.report(s, want.Report(r.result))
	}
	report := balancer.Failed(r.err)
	switch {
	case r.fellBack && inForce != nil:
		if report.Message += keptInForce; r.result.Backends != nil {
			report.Backends = inForce.Observe(r.result)
		}
	case following(r.err) && r.result.Backends != nil:
		report.Backends = want.Observe(r.result)
	}
	return t.report(s, report)
}

// keptInForce ends the message about a refused edit.
const keptInForce = "; the balancer keeps its earlier settings"

// refused returns the Report of a spec that no provider is given. What is in force, if anything, goes on.
// If that is the spec itself, the Report records it, so that the next edit is told from it.
func (t *term) refused(config *v1alpha1.LoadBalancerProvider, why error, inForce *balancer.Desired, isSpec bool) balancer.Report {
	report := balancer.Failed(why)
	if inForce == nil {
		return report
	}
	switch r := t.calls.get(operation{config: config, id: inForce.Identity, request: &inForce.Request}); {
	case r == nil:
		report.Message += keptInForce
	case r.err == nil:
		report.Message, report.Backends = report.Message+keptInForce, inForce.Observe(r.result)
		if isSpec {
			report.Balancer = &r.result
		}
	default:
		report.Message += "; its earlier settings fail too: " + r.err.Error()
	}
	return report
}

// release deletes an owner's balancer, and then its finalizer. Anybody can write a finalizer, so a
// namespace that is not admitted may delete only a balancer that its status shows.
func (t *term) release(s subject, name string) *kube.Write {
	claim := s.claim()
	config, err := t.view.config(name, claim.Namespace)
	// A cloud's balancer is kept without a call, which may be what fails. After a move, pool's
	// Service is left to the garbage collector, since the other cluster announces its address.
	if claim.Keep && config != nil && config.Spec.Pool != nil || !claim.Keep && !claim.Moved {
		if err == nil || config != nil && (claim.Proven || config.Spec.Pool != nil) {
			r := t.calls.get(operation{config: config, id: claim.Identity})
			if r == nil {
				return nil
			}
			err = r.err
		}
		if err != nil && claim.Keep {
			return t.report(s, balancer.Failed(fmt.Errorf("cannot keep the balancer from the garbage collector: %w", err)))
		} else if err != nil {
			return t.report(s, balancer.Failed(fmt.Errorf("cannot delete the balancer: %w; to leave it behind, set the annotation %s", err, v1alpha1.AnnotationKeepBalancer)))
		}
	}
	return after(s.removeFinalizer(v1alpha1.ProviderPrefix+name, v1alpha1.AnnotationEndpoint), func() {
		level.Info(t.Logger).Log("msg", "released", "object", claim.Owner, "provider", name, "kept", claim.Keep || claim.Moved)
	})
}

// seeOff hands the kept balancer of an owner that has been moved to the garbage collector. It reports whether that is done.
func (t *term) seeOff(owner balancer.Owner) bool {
	id, departed := t.view.departures.get(owner)
	if !departed {
		return true
	}
	// Every provider of the kind pool gives its objects the same names, and its settings do not matter here.
	if r := t.calls.get(operation{config: balancer.Default(), id: id}); r == nil || r.err != nil {
		return false
	}
	t.view.departures.forget(id)
	return true
}

func (t *term) forget(owner balancer.Owner) {
	t.calls.forget(owner)
	t.registry.checks.Forget(owner)
	t.metrics.ready.DeleteLabelValues(owner.Kind, owner.Namespace, owner.Name)
}

// protectProvider keeps a finalizer on a LoadBalancerProvider while it is in use.
func (t *term) protectProvider(name string) *kube.Write {
	config, used := t.view.usage(t.Client, name)
	if config == nil {
		delete(t.registry.byName, name)
		return nil
	}
	switch protected := slices.Contains(config.obj.Finalizers, inUse); {
	case used && !protected && config.obj.DeletionTimestamp == nil:
		return config.addFinalizer(inUse)
	case !used && protected:
		return config.removeFinalizer(inUse)
	}
	return nil
}

// report returns the write that puts a Report into an owner's status. A new reason also makes an Event.
func (t *term) report(s subject, r balancer.Report) *kube.Write {
	id := s.claim().Identity
	ready := t.metrics.ready.WithLabelValues(id.Kind, id.Namespace, id.Name)
	if r.Reason == balancer.Ready {
		ready.Set(1)
	} else {
		ready.Set(0)
	}
	w, newReason := s.report(r)
	if w == nil || !newReason {
		return w
	}
	return after(w, func() {
		logger, record := level.Warn(t.Logger), t.outbox.Warning
		if r.Reason == balancer.Ready || r.Reason == balancer.Pending {
			logger, record = level.Info(t.Logger), t.outbox.Normal
		}
		logger.Log("msg", r.Message, "object", id.Owner, "reason", r.Reason)
		record(pool.SubjectOf(id), string(r.Reason), r.Message)
	})
}

// after arranges for a function to run once a write has succeeded.
func after(w *kube.Write, then func()) *kube.Write {
	send := w.Send
	w.Send = func(ctx context.Context) error {
		err := send(ctx)
		if err == nil {
			then()
		}
		return err
	}
	return w
}
