package provider

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/go-kit/log/level"

	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/providers"
)

// call is an operation that has ended.
type call struct {
	operation
	response
}

// dispatch starts a goroutine for each call that may run now.
func (t *term) dispatch(ctx context.Context) {
	for _, op := range t.calls.start() {
		cached := t.registry.entry(op.config.Name)
		t.running.Go(func() {
			r := t.call(ctx, cached, op)
			select {
			case t.returned <- call{op, r}:
			case <-ctx.Done():
			}
		})
	}
}

func (t *term) finish(c call) {
	if _, caused := errors.AsType[*providers.UnsettledError](c.err); caused {
		level.Warn(t.Logger).Log("msg", "cannot read from the API server; retrying", "object", c.id.Owner, "err", c.err)
	} else if c.err != nil && !errors.Is(c.err, providers.ErrUnsettled) {
		t.metrics.failures.WithLabelValues(c.config.Name).Inc()
	}
	t.calls.finish(c.operation, c.response)
	t.markDirty(c.id.Owner)
}

func (t *term) call(ctx context.Context, cached *cachedProvider, op operation) response {
	p, err := t.registry.open(ctx, cached, op.config)
	// For a moved owner nothing is deleted here. The garbage collector looks for the owner itself.
	if err == nil && op.request == nil && !op.id.Moved {
		err = t.confirmDeletion(ctx, op)
	}
	switch {
	case err != nil:
		return response{err: err}
	case !t.mayAct():
		return response{err: providers.ErrUnsettled}
	case op.request == nil:
		return response{err: providers.Release(ctx, p, op.id)}
	}
	result, err := providers.Serve(ctx, p, op.request)
	if !op.fallsBack(err) || !t.mayAct() {
		return response{result: result, err: err}
	}
	if result, failure := providers.Serve(ctx, p, op.inForce); failure == nil || following(failure) {
		return response{result, err, true}
	}
	return response{err: err}
}

// fallsBack reports whether an error calls for the settings in force.
func (op operation) fallsBack(err error) bool {
	if err == nil || errors.Is(err, providers.ErrUnsettled) || following(err) || op.inForce == nil || reflect.DeepEqual(op.inForce, op.request) {
		return false
	}
	_, refused := errors.AsType[*balancer.RefusalError](err)
	return refused || op.failing
}

func following(err error) bool {
	_, is := errors.AsType[*providers.FollowingError](err)
	return is
}

// confirmDeletion reads the owner from the API server before its balancer is deleted. A deletion
// cannot be undone, and a Mirror takes seconds to notice that etcd has been restored.
func (t *term) confirmDeletion(ctx context.Context, op operation) (err error) {
	var claim balancer.Claim
	if op.id.Kind == balancer.KindLoadBalancer {
		claim, err = readClaim(ctx, loadBalancers.In(t.Client, op.id.Namespace).Named(op.id.Name), balancer.ClaimOfLoadBalancer)
	} else {
		claim, err = readClaim(ctx, kube.Services.In(t.Client, op.id.Namespace).Named(op.id.Name), balancer.ClaimOfService)
	}
	if err != nil {
		return providers.Unsettled(err)
	}
	if name := op.config.Name; claim.Identity != op.id || claim.Wanted == name || !slices.Contains(claim.Held, name) {
		return providers.ErrUnsettled
	}
	return nil
}

// readClaim uses a list, which needs no rights beyond those of a Mirror.
func readClaim[T kube.Object](ctx context.Context, named kube.Resource[T], claimOf func(T) balancer.Claim) (c balancer.Claim, err error) {
	_, err = named.Each(ctx, func(obj T) { c = claimOf(obj) })
	return c, err
}
