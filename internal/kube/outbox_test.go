package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"berthlb.io/berth/internal/kube"
)

// tick is how long a Write takes, unless it hangs.
const tick = 100 * time.Millisecond

var errHang = errors.New("hangs for ten seconds")

// post is an Outbox whose Writes note at which tick they start. As a transport, it
// takes Events, and answers 500 to those with the reason Doomed.
type post struct {
	*kube.Outbox
	t      *testing.T
	start  time.Time
	mirror *kube.Mirror[struct{}]

	mu        sync.Mutex
	sent      []string
	events    []string
	forbidden bool
}

func withPost(t *testing.T, atOnce int, prepare, story func(*post)) {
	synctest.Test(t, func(t *testing.T) {
		p := &post{t: t, start: time.Now()}
		client, err := kube.NewClient(&rest.Config{Transport: p}, log.NewNopLogger(), prometheus.NewRegistry())
		if err != nil {
			t.Fatal(err)
		}
		p.Outbox = kube.NewOutbox(client, "test", "")
		p.mirror = kube.NewMirror(kube.Services.In(client, ""), nil, func(*corev1.Service) *struct{} { return nil })
		prepare(p)
		go p.Run(t.Context(), atOnce, func() bool { return !p.forbidden })
		synctest.Wait()
		story(p)
	})
}

func (p *post) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, string(body))
	status := http.StatusCreated
	if strings.Contains(string(body), "Doomed") {
		status = http.StatusInternalServerError
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader("{}"))}, err
}

func (p *post) expectEvents(n int, words string) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if got := strings.Count(strings.Join(p.events, "\n"), words); got != n {
		p.t.Errorf("%d requests for an Event say %q, want %d", got, words, n)
	}
}

// target is named "namespace/name", or by the first letter of a plain name.
func target(name string) kube.Target {
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		return kube.Target{Key: kube.Key{Namespace: namespace, Name: rest}}
	}
	return kube.Target{Key: kube.Key{Name: name[:1]}}
}

// write returns a Write that fails with each of errs in turn.
func (p *post) write(name string, errs ...error) kube.Write {
	return kube.Write{Target: target(name), Send: func(ctx context.Context) (err error) {
		p.mu.Lock()
		p.sent = append(p.sent, fmt.Sprintf("%s@%d", name, time.Since(p.start)/tick))
		p.mu.Unlock()
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		if errors.Is(err, errHang) {
			kube.Sleep(ctx, 99*tick)
		}
		kube.Sleep(ctx, tick)
		return err
	}}
}

func (p *post) put(name string, priority kube.Priority, delay time.Duration, errs ...error) {
	w := p.write(name, errs...)
	w.Priority, w.Delay = priority, delay
	p.Put(w)
}

// putWatched queues a Write that stays pending. Its name stands for its content.
func (p *post) putWatched(name, version string, errs ...error) {
	w := p.write(name, errs...)
	w.SeenIn, w.Change, w.Version, w.Subject, w.Rivals = p.mirror, kube.DigestOf(name), version, &kube.Subject{Key: w.Key}, `"operator"`
	p.Put(w)
}

func (p *post) count(prefix string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sent {
		if strings.HasPrefix(s, prefix) {
			n++
		}
	}
	return n
}

func (p *post) expect(want string) {
	p.t.Helper()
	time.Sleep(time.Hour)
	p.mu.Lock()
	defer p.mu.Unlock()
	if got := strings.Join(p.sent, " "); got != want {
		p.t.Errorf("sent %q, want %q", got, want)
	}
}

func TestWritesGoByPriorityThenInOrder(t *testing.T) {
	withPost(t, 1, func(p *post) {
		p.put("a", kube.Low, 0)
		p.put("b", kube.High, 0)
		p.put("c", kube.High, 0)
		p.put("d", kube.Low, 0)
		p.put("b2", kube.High, 0)
		p.put("d2", kube.Urgent, 0)
	}, func(p *post) { p.expect("d2@0 b2@1 c@2 a@3") })
}

func TestATargetHasOneWriteInFlight(t *testing.T) {
	withPost(t, 4, func(p *post) { p.put("a1", kube.Normal, 0, errors.New("lost")) }, func(p *post) {
		p.put("a2", kube.Normal, 0)
		p.put("a3", kube.Normal, 0)
		p.expect("a1@0 a3@1")
	})
}

func TestAReplacementIsNotLater(t *testing.T) {
	withPost(t, 4, func(p *post) { p.put("a1", kube.Normal, 10*time.Second) }, func(p *post) {
		time.Sleep(7 * time.Second)
		p.put("a2", kube.Normal, 10*time.Second)
		p.put("b", kube.Normal, time.Second)
		p.Cancel(target("b"))
		p.expect("a2@100")
	})
}

func TestRetries(t *testing.T) {
	var resource schema.GroupResource
	for want, err := range map[string]error{
		"a@0 a@2":   errors.New("connection refused"),
		"a@0 a@151": apierrors.NewForbidden(resource, "a", errors.New("by RBAC")),
		"a@0":       apierrors.NewConflict(resource, "a", errors.New("it has changed")),
	} {
		withPost(t, 1, func(p *post) { p.put("a", kube.Normal, 0, err) }, func(p *post) { p.expect(want) })
	}
	withPost(t, 1, func(p *post) { p.put("a", kube.Normal, 0, errors.New("lost")) }, func(p *post) {
		p.Cancel(target("a"))
		p.expect("a@0")
	})
}

func TestNothingIsSentWithoutPermission(t *testing.T) {
	withPost(t, 1, func(p *post) {
		p.forbidden = true
		p.put("a", kube.Urgent, 0)
	}, func(p *post) { p.expect("") })
}

func TestNamespacesTakeTurns(t *testing.T) {
	withPost(t, 1, func(p *post) {
		for _, name := range []string{"red/a", "red/b", "red/c"} {
			p.put(name, kube.High, 0)
		}
		p.put("blue/a", kube.Normal, 0)
	}, func(p *post) { p.expect("red/a@0 blue/a@1 red/b@2 red/c@3") })
}

func TestRetriesGoBehindFreshWorkButDoNotStarve(t *testing.T) {
	withPost(t, 1, func(p *post) {
		p.put("a", kube.High, 0, errors.New("lost"))
		for _, name := range strings.Fields("b c d e f") {
			p.put(name, kube.Normal, 0)
		}
	}, func(p *post) { p.expect("a@0 b@1 c@2 d@3 e@4 a@5 f@6") })
}

func TestHungNamespacesHoldUpNoOther(t *testing.T) {
	withPost(t, 12, func(p *post) {
		for i := range 300 {
			p.put(fmt.Sprintf("hung-%d/%d", i%5, i), kube.High, 0, errHang, errHang, errHang)
		}
	}, func(p *post) {
		for round := range 30 {
			p.put(fmt.Sprint("bystander/", round), kube.Normal, 0)
			time.Sleep(time.Second)
			if p.count("bystander/") <= round {
				t.Fatalf("write %d has waited a second", round)
			}
			if n := p.count("hung-0/"); round == 8 && n != 8 {
				t.Errorf("one namespace has %d writes in flight", n)
			}
		}
	})
}

func TestLowWritesTrickleWhileDeferred(t *testing.T) {
	withPost(t, 4, func(p *post) {
		p.Defer(time.Now().Add(25 * tick))
		for _, name := range strings.Fields("a b c") {
			p.put(name, kube.Low, 0)
		}
	}, func(p *post) { p.expect("a@10 b@20 c@25") })
}

func TestAWriteIsPendingUntilItIsSeenToHold(t *testing.T) {
	withPost(t, 1, func(p *post) { p.putWatched("a", "1") }, func(p *post) {
		time.Sleep(time.Second)
		p.putWatched("a", "1")
		time.Sleep(15 * time.Second)
		p.Cancel(target("a"))
		p.expect("a@0 a@101")
	})
}

func TestAFightBacksOffAndIsNamed(t *testing.T) {
	withPost(t, 1, func(*post) {}, func(p *post) {
		for version, undone := 0, -1; time.Since(p.start) < 3*time.Minute; time.Sleep(tick) {
			if sent := p.count("a@"); sent > undone {
				time.Sleep(2 * tick)
				p.Cancel(target("a"))
				version, undone = version+1, sent
				p.putWatched("a", fmt.Sprint(version))
			}
		}
		if n := p.count("a@"); n != 11 {
			t.Errorf("%d writes in three minutes", n)
		}
		if err := p.Failure(""); err == nil || !strings.Contains(err.Error(), `"operator"`) {
			t.Errorf("the failure is %v", err)
		}
		p.expectEvents(8, "RivalWriter")

		p.putWatched("another change", "new")
		time.Sleep(2 * tick)
		if p.count("another") != 1 || p.Failure("") != nil {
			t.Errorf("news waits for the fight: %v", p.Failure(""))
		}
	})
}

func TestARefusalIsReportedUntilItEnds(t *testing.T) {
	refusal := apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("over quota"))
	withPost(t, 1, func(p *post) { p.putWatched("a", "1", refusal, refusal, refusal) }, func(p *post) {
		time.Sleep(40 * time.Second)
		if !errors.Is(p.Failure(""), refusal) {
			t.Errorf("the failure is %v", p.Failure(""))
		}
		p.expectEvents(1, "over quota")
		time.Sleep(10 * time.Second)
		if err := p.Failure(""); err != nil {
			t.Errorf("after a success, the failure is %v", err)
		}
	})
}

func TestARefusedEventLosesOnlyItself(t *testing.T) {
	withPost(t, 1, func(p *post) {
		p.Warning(kube.Subject{Key: kube.Key{Name: "a"}}, "Doomed", "")
		p.Normal(kube.Subject{Key: kube.Key{Name: "a"}}, "Welcome", "")
	}, func(p *post) {
		time.Sleep(time.Hour)
		p.expectEvents(3, "Doomed")
		p.expectEvents(1, "Welcome")
	})
}

func TestNormalEventsWaitForALullButNotForEver(t *testing.T) {
	const events = 1000
	subject := kube.ServiceSubject(kube.Key{Namespace: "team", Name: "web"}, "")
	busy := func(p *post, period time.Duration) {
		for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(2 * tick) {
			p.put("a", kube.Low, 0)
		}
	}
	backlog := func(p *post) {
		p.put("a", kube.Low, 0)
		for range events {
			p.Normal(subject, "Routine", "")
		}
	}
	withPost(t, 4, backlog, func(p *post) {
		p.Warning(subject, "Alarming", "")
		busy(p, 2*tick)
		p.expectEvents(1, "Alarming")
		busy(p, time.Second)
		p.expectEvents(1, "Routine") // one a second
		time.Sleep(time.Second)
		p.expectEvents(events, "Routine")
	})
	withPost(t, 4, backlog, func(p *post) {
		busy(p, 121*time.Second)
		p.expectEvents(events, "Routine")
	})
}

func TestAWarningOutlastsABacklogOfNormalEvents(t *testing.T) {
	subject := kube.ServiceSubject(kube.Key{Namespace: "team", Name: "web"}, "")
	withPost(t, 1, func(p *post) {
		for range 25_000 { // More than an Outbox holds.
			p.Normal(subject, "Routine", "")
		}
		p.Warning(subject, "Alarming", "")
		p.put("a", kube.Low, 0)
	}, func(p *post) {
		time.Sleep(2 * tick)
		p.expectEvents(1, "Alarming")
	})
}
