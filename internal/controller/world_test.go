package controller_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config/installation"
	"berthlb.io/berth/internal/controller"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/kubetest"
)

var withLogs = flag.Bool("logs", false, "put the controllers' logs and their failed writes in the story of a failure")

// home is the installation namespace.
const home = "metallb-system"

// world is a cluster in simulated time, whose controllers are known only by what they
// store. Its methods belong to the test's goroutine, but for those that take the lock.
type world struct {
	t       *testing.T
	api     *kubetest.Server
	began   time.Time
	running []*process
	started int
	exited  sync.WaitGroup

	// The server holds its own lock while it waits for mu, so never use it with mu held.
	mu       sync.Mutex
	story    []string
	broken   bool
	oracle   oracle
	troubles []trouble
	writes   []write // all but those of Leases
}

// process is one run of the controller.
type process struct {
	*kubetest.Client
	name    string
	cancel  context.CancelFunc
	done    chan struct{}
	metrics *prometheus.Registry
}

// trouble chooses faults until a time. It is called with the world's lock held.
type trouble struct {
	until time.Time
	apply func(kubetest.Request, *kubetest.Fault)
}

// write is a controller's write, and the status code of its answer.
type write struct {
	kubetest.Request
	code int
}

// simulate runs a test in a world that has namespaces and pools, and no controller yet.
func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, api: kubetest.NewServer(), began: time.Now(), oracle: newOracle()}
		w.api.Observe(w.observe)
		defer w.end()
		for _, name := range append([]string{home}, tenants...) {
			w.must(kubetest.Create(w.api, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
		for _, p := range pools {
			w.must(kubetest.Create(w.api, p.object()))
		}
		w.must(kubetest.Create(w.api, &v1alpha1.PoolPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: dedicated.name},
			Spec:       v1alpha1.PoolPolicySpec{IPAddressPools: []string{dedicated.name}, Dedicated: true},
		}))
		w.must(kubetest.Create(w.api, &v1beta1.L2Advertisement{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "all"}}))
		test(w)
	})
}

func (w *world) end() {
	for _, p := range w.running {
		p.Cut()
		p.cancel()
	}
	w.exited.Wait()
	// client-go's goroutines may be in a pause, and a bubble must not end before they do.
	time.Sleep(time.Minute)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.t.Failed() {
		w.t.Log("the story:\n" + strings.Join(w.story, "\n"))
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// tell adds a line to the story, which ends at the first broken invariant.
func (w *world) tell(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tellLocked(format, args...)
}

func (w *world) tellLocked(format string, args ...any) {
	if !w.broken {
		w.story = append(w.story, fmt.Sprintf("%8.3f  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// observe checks the invariants on a stored change.
func (w *world) observe(c kubetest.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	who := cmp.Or(c.Request.Client, "a tenant")
	switch obj := cmp.Or(c.New, c.Old).(type) {
	case *coordinationv1.Lease:
		if obj.Name == installation.Lease && w.oracle.elect(obj) {
			w.tellLocked("  the Lease is held by %q in term %d", w.oracle.leader, w.oracle.term)
		}
	case *corev1.Service:
		s := stateOf(obj)
		s.deleted = c.New == nil
		if took := time.Since(c.Request.Sent); took > 100*time.Millisecond {
			who += fmt.Sprintf(", after %s,", took)
		}
		w.tellLocked("  %s stores %s", who, s)
		if err := w.oracle.record(s, c.Request); err != nil && !w.broken {
			w.t.Error(err)
			w.broken = true
		}
	}
}

// start starts a controller. A name that was in use before makes it a restarted container.
func (w *world) start(name string) *process {
	w.started++
	name = cmp.Or(name, fmt.Sprint("controller-", w.started))
	w.tell("%s starts", name)
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	p := &process{Client: w.api.Client(name), name: name, cancel: cancel, done: make(chan struct{}), metrics: prometheus.NewRegistry()}
	p.Fault, p.Answered = w.fault, w.answered

	d := &daemon.Daemon{
		Options:  daemon.Options{Namespace: home, PodName: name, ConfigMap: "config", GossipSecret: "memberlist"},
		Registry: p.metrics,
		Logger: log.LoggerFunc(func(pairs ...any) error {
			if *withLogs {
				w.tell("    %s logs %v", name, pairs)
			}
			return nil
		}),
	}
	cfg := p.Config()
	cfg.UserAgent = "berth-controller/test"
	var err error
	d.Client, err = kube.NewClient(cfg, d.Logger, d.Registry)
	w.must(err)
	w.running = append(w.running, p)
	w.exited.Go(func() {
		defer close(p.done)
		if err := controller.Run(ctx, d, installation.Defaults()); err != nil {
			w.t.Errorf("%s: %v", name, err)
		}
	})
	return p
}

// stop is SIGTERM. It returns when the process has ended.
func (w *world) stop(p *process) {
	w.tell("%s is stopped", p.name)
	w.remove(p)
	<-p.done
}

func (w *world) crash(p *process) {
	w.tell("%s crashes", p.name)
	p.Cut()
	w.remove(p)
}

func (w *world) remove(p *process) {
	p.cancel()
	w.running = slices.DeleteFunc(w.running, func(o *process) bool { return o == p })
}

// leader returns the running process that the Lease names, or nil.
func (w *world) leader() *process {
	lease := kubetest.Get[coordinationv1.Lease](w.api, home, installation.Lease)
	for _, p := range w.running {
		if lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") == p.name {
			return p
		}
	}
	return nil
}

func (w *world) breakWatches() {
	for _, p := range w.running {
		p.BreakWatches()
	}
}

// disturb has apply choose the faults of all requests for a while.
func (w *world) disturb(d time.Duration, apply func(kubetest.Request, *kubetest.Fault)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.troubles = append(w.troubles, trouble{time.Now().Add(d), apply})
}

func (w *world) fault(req kubetest.Request) (f kubetest.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.troubles {
		if time.Now().Before(t.until) {
			t.apply(req, &f)
		}
	}
	return f
}

func (w *world) answered(req kubetest.Request, code int) {
	if !req.Writes() || req.Resource == "leases" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes = append(w.writes, write{req, code})
	if *withLogs && code >= http.StatusBadRequest {
		w.tellLocked("    %s", write{req, code})
	}
}

func (w write) String() string {
	return fmt.Sprintf("%s: %s %s %s/%s %s: %d", w.Client, w.Verb, w.Resource, w.Namespace, w.Name, w.Subresource, w.code)
}

// writesSince returns the answered writes that were sent at t or later.
func (w *world) writesSince(t time.Time) []write {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.writes), func(w write) bool { return w.Sent.Before(t) })
}

// backup is a snapshot of etcd, with what may be expected of it.
type backup struct {
	objects *kubetest.Snapshot
	oracle  oracle
}

func (w *world) backUp() backup {
	w.tell("etcd is backed up")
	// Nothing is stored from here until this goroutine sleeps, so the two parts agree.
	synctest.Wait()
	objects := w.api.Snapshot()
	w.mu.Lock()
	defer w.mu.Unlock()
	return backup{objects, w.oracle.clone()}
}

// restore takes the server down for a while, and brings it back with the backup.
func (w *world) restore(b backup, downFor time.Duration) {
	w.tell("the server goes down")
	for _, p := range w.running {
		p.Cut()
	}
	w.pass(downFor)
	w.api.Restore(b.objects)
	w.mu.Lock()
	w.oracle = b.oracle.clone()
	w.tellLocked("the server is back, restored from the backup")
	for _, s := range w.oracle.current() {
		w.tellLocked("  it has %s", s)
	}
	w.mu.Unlock()
	for _, p := range w.running {
		p.Reconnect()
	}
}

// pass lets time pass, and ends the test if an invariant has been broken.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	if w.t.Failed() {
		w.t.FailNow()
	}
}

// await fails the test unless done reports true in time.
func (w *world) await(what string, within time.Duration, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(within); !done(); w.pass(100 * time.Millisecond) {
		if !time.Now().Before(deadline) {
			w.t.Fatalf("not within %s: %s", within, what)
		}
	}
}

const (
	// quietFor is longer than any pause of the controller, of which the longest is a minute
	// after a rival's writes. One that has been quiet for so long has nothing left to do.
	quietFor = 65 * time.Second
	// settleWithin allows for a silent watch, an election and several such pauses in a row.
	settleWithin = 5 * time.Minute
	// slowRetries is how often a refused write may be sent while all is quiet: every 15 s,
	// in up to two forms.
	slowRetries = 10
)

// settle ends all faults, waits until only Leases are written, and checks the result.
func (w *world) settle() {
	w.t.Helper()
	w.tell("the faults end")
	w.mu.Lock()
	w.troubles = nil
	w.mu.Unlock()
	for _, p := range w.running {
		p.Reconnect()
	}
	if len(w.running) == 0 {
		w.start("")
	}

	deadline := time.Now().Add(settleWithin)
	w.pass(quietFor)
	for err := w.restless(); err != nil; err = w.restless() {
		if time.Now().After(deadline) {
			w.t.Fatalf("not quiet after %s: %v", settleWithin, err)
		}
		w.pass(5 * time.Second)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.must(w.oracle.settle())
	w.tellLocked("all has settled")
}

// restless returns a recent write, unless it is a slow retry of one that the server finds invalid.
func (w *world) restless() error {
	retries := map[string]int{}
	for _, write := range w.writesSince(time.Now().Add(-quietFor)) {
		object := write.Namespace + "/" + write.Name
		retries[object]++
		if write.code != http.StatusUnprocessableEntity || write.Resource != "services" || retries[object] > slowRetries {
			return fmt.Errorf("%s", write)
		}
	}
	return nil
}
