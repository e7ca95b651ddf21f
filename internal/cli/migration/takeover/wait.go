package takeover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berthlb.io/berth/internal/kube"
)

const (
	// pollPause is short, because some waits are part of the time in which nothing is announced.
	pollPause = 100 * time.Millisecond
	// quietTime is how long a wait lasts before it says what it waits for.
	quietTime = 5 * time.Second
	// stuckTime is how long an obstacle may stand that is unlikely to go by itself.
	stuckTime = 5 * time.Second
	// retryPause follows an error of the API server.
	retryPause = 500 * time.Millisecond
)

// pending says what a wait is still for. A stuck one needs the operator, if it lasts.
type pending struct {
	what  string
	stuck bool
}

func (p pending) Error() string { return p.what }

func pendingf(format string, args ...any) error { return pending{what: fmt.Sprintf(format, args...)} }
func stuckf(format string, args ...any) error   { return pending{fmt.Sprintf(format, args...), true} }

// await calls check until it no longer returns a pending.
func (t *Takeover) await(ctx context.Context, check func() error) error {
	start, told := time.Now(), ""
	for unstuck := start; ; {
		asked := time.Now()
		err := check()
		p, waits := errors.AsType[pending](err)
		if !p.stuck {
			unstuck = time.Now()
		}
		switch waited := time.Since(start); {
		case !waits, time.Since(unstuck) > stuckTime:
			return err
		case waited > t.Timeout:
			return fmt.Errorf("after %s, %w", t.Timeout, err)
		case waited > quietTime && p.what != told:
			told = p.what
			t.Notef("      waiting: %s", told)
		}
		// Some checks read the whole cluster, and must leave the API server time for others.
		if err := sleep(ctx, max(pollPause, time.Since(asked))); err != nil {
			return err
		}
	}
}

// insist calls f again after an error that says nothing against the request itself.
func (t *Takeover) insist(ctx context.Context, f func(context.Context) error) error {
	for start, told := time.Now(), ""; ; {
		err := f(ctx)
		if !transient(err) || ctx.Err() != nil || time.Since(start) > t.Timeout {
			return err
		}
		if err.Error() != told {
			told = err.Error()
			t.Notef("      trying again: %s", told)
		}
		if err := sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

func transient(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		code := status.ErrStatus.Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || apierrors.IsConflict(err)
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable
}

// sleep fails if ctx has ended.
func sleep(ctx context.Context, d time.Duration) error {
	kube.Sleep(ctx, d)
	return ctx.Err()
}
