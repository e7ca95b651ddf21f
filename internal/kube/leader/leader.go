// Package leader elects the one controller that writes, over a Lease.
//
// The protocol is client-go's. That package is not used because it polls: a
// handover within a second would cost several writes a second at rest. It also
// counts no new term when a process takes back its own Lease.
package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/internal/kube"
)

const (
	renewEvery = 2 * time.Second
	// A request may take twice as long as the last write did, within these bounds.
	minTimeout, maxTimeout = 2 * time.Second, 8 * time.Second
	// margin is how long a standby waits after the leader must have stopped. It lets writes in flight land.
	margin = 2 * time.Second
	// retryEvery is the pause after a request has failed.
	retryEvery = 250 * time.Millisecond
)

// validFor is how long a leader acts after sending a renewal that succeeded. It
// covers two lost renewals. The Lease tells it to the standby, with the margin.
func validFor(timeout time.Duration) time.Duration { return (3 * timeout).Truncate(time.Second) }

// checkpointAnnotation holds a Term's Checkpoint on a released Lease.
const checkpointAnnotation = "berthlb.io/bequest"

// Leases is the part of kube.Resource that an Elector uses.
type Leases interface {
	Get(ctx context.Context, name string) (*coordinationv1.Lease, error)
	Store(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
}

// Elector campaigns for one Lease. One goroutine uses it.
type Elector struct {
	Leases Leases
	// Name is the Lease's, and ID this process's.
	Name, ID string
	// Annotations are put on the Lease with each term.
	Annotations map[string]string
	// Changed is raised when the Lease may have changed.
	Changed kube.Signal
	Logger  log.Logger

	seen      string        // the resource version last read
	seenAt    time.Time     // when it was first read; clocks of other machines are not trusted
	seenLasts time.Duration // how long that version keeps others out
	lastTerm  int32         // the last term that this process claimed, or 0
	// extraTimeout is how much more than minTimeout a request may take.
	extraTimeout time.Duration
	failure      atomic.Pointer[error]
}

func (e *Elector) timeout() time.Duration { return minTimeout + e.extraTimeout }

// measure adapts the timeout to how long a write took, or was waited for.
func (e *Elector) measure(sent time.Time, err error) {
	if took := time.Since(sent); err == nil || took >= e.timeout() {
		e.extraTimeout = min(max(2*took, minTimeout), maxTimeout) - minTimeout
	}
}

// Err says why this process cannot campaign, or is nil. Any goroutine may call it.
func (e *Elector) Err() error {
	if err := e.failure.Load(); err != nil {
		return fmt.Errorf("campaigning for Lease %s: %w", e.Name, *err)
	}
	return nil
}

// Term is one unbroken period of leadership.
type Term struct {
	// Number is higher than that of every earlier term.
	Number int32
	// The function that Hold runs may set Checkpoint, to tell the next leader how far it got.
	// PreviousCheckpoint is that of the previous term, if that ended cleanly.
	PreviousCheckpoint, Checkpoint string
	// Version is the resource version of the write that began it.
	Version string

	lease      *coordinationv1.Lease
	validUntil atomic.Pointer[time.Time]
}

var (
	errExpired = errors.New("the lease could not be renewed in time")
	errDeposed = errors.New("another process has taken the lease")
	errRewound = errors.New("the lease has gone back to an earlier version")
)

// Check returns an error once another leader may exist. A process that was frozen
// learns that here, before any timer of its own has fired.
func (t *Term) Check() error {
	if time.Now().After(*t.validUntil.Load()) {
		return errExpired
	}
	return nil
}

// Valid is Check for an Outbox.
func (t *Term) Valid() bool { return t.Check() == nil }

// Acquire waits for a term. It returns nil if ctx ends first.
func (e *Elector) Acquire(ctx context.Context) *Term {
	defer e.failure.Store(nil)
	for {
		term, err := e.Try(ctx)
		if term != nil || ctx.Err() != nil {
			return term
		}
		pause := time.Until(e.seenAt.Add(e.seenLasts))
		if err != nil {
			pause = retryEvery
		}
		if err == nil || kube.LostRace(err) {
			e.failure.Store(nil)
		} else if e.failure.Swap(&err) == nil {
			level.Warn(e.Logger).Log("msg", "cannot campaign for the lease; retrying", "err", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-e.Changed:
		case <-time.After(pause):
		}
	}
}

// Try takes the Lease if it is to be had now, and otherwise returns nil.
func (e *Elector) Try(ctx context.Context) (*Term, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*e.timeout())
	defer cancel()
	lease, err := e.Leases.Get(ctx, e.Name)
	switch {
	case apierrors.IsNotFound(err):
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.Name}}
	case err != nil:
		return nil, err
	case !e.free(lease):
		return nil, nil
	}

	now, valid := time.Now(), validFor(e.timeout())
	term := &Term{Number: max(number(lease), e.lastTerm) + 1, PreviousCheckpoint: lease.Annotations[checkpointAnnotation]}
	delete(lease.Annotations, checkpointAnnotation)
	for key, value := range e.Annotations {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
	}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &e.ID, LeaseTransitions: &term.Number, LeaseDurationSeconds: seconds(valid + margin),
		AcquireTime: &metav1.MicroTime{Time: now}, RenewTime: &metav1.MicroTime{Time: now},
	}
	term.lease, err = e.Leases.Store(ctx, lease)
	e.measure(now, err)
	if !kube.LostRace(err) {
		e.lastTerm = term.Number
	}
	if err != nil {
		return nil, err
	}
	term.Version = term.lease.ResourceVersion
	term.validUntil.Store(new(now.Add(valid)))
	return term, nil
}

func seconds(d time.Duration) *int32 { return new(int32(d / time.Second)) }

func number(lease *coordinationv1.Lease) int32  { return ptr.Deref(lease.Spec.LeaseTransitions, 0) }
func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func (e *Elector) free(lease *coordinationv1.Lease) bool {
	if lease.ResourceVersion != e.seen {
		declared := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		e.seen, e.seenAt, e.seenLasts = lease.ResourceVersion, time.Now(), min(max(declared, validFor(minTimeout)+margin), validFor(maxTimeout)+margin)
	}
	// A restarted process takes over a Lease with its own ID at once. If the old process is
	// still alive, that one steps down, and does not take the Lease back in the same way.
	own := holder(lease) == e.ID && (e.lastTerm == 0 || e.lastTerm == number(lease))
	return own || holder(lease) == "" || time.Since(e.seenAt) >= e.seenLasts
}

// Hold runs lead, and renews the Lease until that returns. The context of lead
// ends with ctx or with the term. The Lease is released only after lead has
// returned, so that a successor does not overlap with it.
func (e *Elector) Hold(ctx context.Context, term *Term, lead func(context.Context)) {
	level.Info(e.Logger).Log("msg", "leading", "id", e.ID, "term", term.Number)
	leading, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer stop()
		lead(leading)
	})
	err := e.renew(leading, term)
	term.validUntil.Store(&time.Time{})
	stop()
	wg.Wait()

	if err != nil {
		level.Warn(e.Logger).Log("msg", "no longer leading", "term", term.Number, "err", err)
		return
	}
	// A stopping process does not wait long for a dead server.
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.timeout()-minTimeout/2)
	defer cancel()
	if err := e.update(releasing, term, "", validFor(minTimeout)); err != nil {
		level.Warn(e.Logger).Log("msg", "cannot release the lease; it will expire", "err", err)
	}
}

// renew returns why the term is over, or nil when ctx ends.
func (e *Elector) renew(ctx context.Context, term *Term) error {
	timer := time.NewTimer(time.Until(term.lease.Spec.RenewTime.Add(renewEvery)))
	defer timer.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-e.Changed:
			err = e.within(ctx, term, func(ctx context.Context) error { return e.refresh(ctx, term) })
		case <-timer.C:
			sent, valid := time.Now(), validFor(e.timeout())
			// A renewal that declares less time may land although its answer is lost.
			if until := sent.Add(valid); until.Before(*term.validUntil.Load()) {
				term.validUntil.Store(&until)
			}
			err = e.within(ctx, term, func(ctx context.Context) error { return e.update(ctx, term, e.ID, valid) })
			e.measure(sent, err)
			timer.Reset(retryEvery)
			if err == nil {
				term.validUntil.Store(new(sent.Add(valid)))
				timer.Reset(renewEvery - time.Since(sent))
			}
		}
		if errors.Is(err, errDeposed) || errors.Is(err, errRewound) {
			return err
		}
		if err := term.Check(); err != nil {
			return err
		}
	}
}

// within makes a request that cannot outlast the term.
func (e *Elector) within(ctx context.Context, term *Term, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, min(e.timeout(), time.Until(*term.validUntil.Load())))
	defer cancel()
	return request(ctx)
}

// refresh reads the Lease again, and checks that it is still this term's.
func (e *Elector) refresh(ctx context.Context, term *Term) error {
	lease, err := e.Leases.Get(ctx, e.Name)
	switch {
	case apierrors.IsNotFound(err), err == nil && (holder(lease) != e.ID || number(lease) != term.Number):
		return errDeposed
	case err == nil && kube.Newer(term.lease.ResourceVersion, lease.ResourceVersion):
		return errRewound
	case err == nil:
		term.lease = lease
	}
	return err
}

func (e *Elector) update(ctx context.Context, term *Term, holder string, valid time.Duration) error {
	for {
		lease := term.lease.DeepCopy()
		lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &holder, new(metav1.NowMicro()), seconds(valid+margin)
		if holder == "" && term.Checkpoint != "" {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, checkpointAnnotation, term.Checkpoint)
		}
		lease, err := e.Leases.Store(ctx, lease)
		if err == nil {
			term.lease = lease
		}
		if !kube.LostRace(err) {
			return err
		}
		if err := e.refresh(ctx, term); err != nil {
			return err
		}
	}
}
