package leader_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/leader"
)

// server stores one Lease, and notes who leads when.
type server struct {
	t     *testing.T
	start time.Time

	mu        sync.Mutex
	lease     *coordinationv1.Lease
	writes    int
	processes []*process
	story     []string
	// latency is how long a write takes.
	latency time.Duration
}

// process campaigns until it is stopped. While it is cut off, its requests hang.
type process struct {
	*server
	changed kube.Signal
	stop    context.CancelFunc
	cutOff  bool
}

func (s *server) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.story = append(s.story, fmt.Sprintf("%v: ", time.Since(s.start).Round(time.Second))+fmt.Sprintf(format, args...))
}

func (s *server) run(id string) *process {
	ctx, stop := context.WithCancel(s.t.Context())
	p := &process{server: s, changed: kube.NewSignal(), stop: stop}
	s.mu.Lock()
	s.processes = append(s.processes, p)
	s.mu.Unlock()
	e := &leader.Elector{Leases: p, Name: "lease", ID: id, Changed: p.changed, Logger: log.NewNopLogger()}
	go func() {
		for term := e.Acquire(ctx); term != nil; term = e.Acquire(ctx) {
			e.Hold(ctx, term, func(ctx context.Context) {
				s.note("%s leads term %d%s", id, term.Number, term.PreviousCheckpoint)
				term.Checkpoint = ", after " + id
				<-ctx.Done()
				s.note("term %d ends", term.Number)
			})
		}
	}()
	synctest.Wait()
	return p
}

func (p *process) cut(off bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutOff = off
}

func (p *process) request(ctx context.Context, serve func() error) (*coordinationv1.Lease, error) {
	p.mu.Lock()
	if p.cutOff || ctx.Err() != nil {
		p.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer p.mu.Unlock()
	err := serve()
	return p.lease.DeepCopy(), err
}

func (p *process) Get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	return p.request(ctx, func() error {
		if p.lease == nil {
			return apierrors.NewNotFound(schema.GroupResource{}, name)
		}
		return nil
	})
}

func (p *process) Store(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	if p.latency > 0 && !kube.Sleep(ctx, p.latency) {
		return nil, ctx.Err()
	}
	return p.request(ctx, func() error {
		if p.lease != nil && p.lease.ResourceVersion != lease.ResourceVersion {
			return apierrors.NewConflict(schema.GroupResource{}, lease.Name, errors.New("it has changed"))
		}
		p.writes++
		p.lease = lease.DeepCopy()
		p.lease.ResourceVersion = strconv.Itoa(p.writes)
		for _, watcher := range p.processes {
			if !watcher.cutOff {
				watcher.changed.Raise()
			}
		}
		return nil
	})
}

func tell(t *testing.T, story func(*server), want ...string) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t, start: time.Now()}
		story(s)
		time.Sleep(time.Minute)
		s.mu.Lock()
		if got := strings.Join(s.story, "\n"); got != strings.Join(want, "\n") {
			t.Errorf("got:\n%s\nwant:\n%s", got, strings.Join(want, "\n"))
		}
		processes := s.processes
		s.mu.Unlock()
		for _, p := range processes {
			p.stop()
		}
		time.Sleep(time.Minute)
	})
}

func TestACleanStopHandsOverAtOnce(t *testing.T) {
	tell(t, func(s *server) {
		a := s.run("a")
		s.run("b")
		time.Sleep(61 * time.Second)
		s.mu.Lock()
		if s.writes != 31 {
			t.Errorf("%d writes in a minute", s.writes)
		}
		s.mu.Unlock()
		a.stop()
	}, "0s: a leads term 1", "1m1s: term 1 ends", "1m1s: b leads term 2, after a")
}

func TestALeaderThatIsCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	tell(t, func(s *server) {
		a := s.run("a")
		s.run("b")
		time.Sleep(11 * time.Second)
		a.cut(true)
		time.Sleep(20 * time.Second)
		a.cut(false)
	}, "0s: a leads term 1", "16s: term 1 ends", "18s: b leads term 2")
}

func TestALostRenewalChangesNothing(t *testing.T) {
	tell(t, func(s *server) {
		a := s.run("a")
		s.run("b")
		time.Sleep(time.Second)
		a.cut(true)
		time.Sleep(3 * time.Second)
		a.cut(false)
	}, "0s: a leads term 1")
}

func TestARestartedProcessTakesItsLeaseBackAtOnce(t *testing.T) {
	tell(t, func(s *server) {
		crashed := s.run("a")
		s.run("b")
		crashed.cut(true)
		crashed.stop()
		time.Sleep(time.Second)
		s.run("a")
	}, "0s: a leads term 1", "0s: term 1 ends", "1s: a leads term 2")
}

func TestNamesakesDoNotTakeTurns(t *testing.T) {
	tell(t, func(s *server) {
		first := s.run("a")
		first.cut(true)
		time.Sleep(time.Second)
		s.run("a")
		first.cut(false)
	}, "0s: a leads term 1", "1s: a leads term 2", "2s: term 1 ends")
}

func TestSlowWritesDoNotEndATerm(t *testing.T) {
	for latency, story := range map[time.Duration][]string{
		2500 * time.Millisecond: {"3s: a leads term 1"},
		// The first try is given up, and may have landed.
		6 * time.Second: {"10s: a leads term 2"},
	} {
		tell(t, func(s *server) {
			s.latency = latency
			s.run("a")
			time.Sleep(15 * time.Second)
			s.run("b")
		}, story...)
	}
}

func TestAStandbyWaitsAsLongAsASlowLeaderHasDeclared(t *testing.T) {
	tell(t, func(s *server) {
		s.latency = 2500 * time.Millisecond
		a := s.run("a")
		time.Sleep(5 * time.Second)
		s.run("b")
		time.Sleep(6 * time.Second)
		a.cut(true)
	}, "3s: a leads term 1", "23s: term 1 ends", "30s: b leads term 2")
}

func TestARestoredLeaseEndsTheTerm(t *testing.T) {
	tell(t, func(s *server) {
		s.run("a")
		s.mu.Lock()
		snapshot := s.lease.DeepCopy()
		s.mu.Unlock()
		time.Sleep(11 * time.Second)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lease, s.writes = snapshot, 1
	}, "0s: a leads term 1", "12s: term 1 ends", "12s: a leads term 2")
}
