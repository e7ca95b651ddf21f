package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	"golang.org/x/net/netutil"

	"berthlb.io/berth/internal/kube"
)

const (
	// readTimeout drops clients that connect and do not finish a request.
	readTimeout = 10 * time.Second
	// idleTimeout outlasts the usual intervals between scrapes.
	idleTimeout = 2 * time.Minute
	// maxHeaderBytes has room for the largest tokens, which list a user's groups.
	maxHeaderBytes = 32 << 10
	// maxTLSConnections bounds the memory that unauthenticated clients can tie up on a node.
	maxTLSConnections = 128
	// rebindInterval is how often a default port that was taken is tried again.
	rebindInterval = time.Second
)

// Check is a health endpoint. It passes when every probe added to it does.
type Check struct {
	mu     sync.Mutex
	probes []func() error
	// failure is the answer while there is no probe.
	failure error
}

// Add adds a probe, which may be called from any goroutine.
func (c *Check) Add(probe func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.probes, c.failure = append(c.probes, probe), nil
}

func (c *Check) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	probes, errs := c.probes, []error{c.failure}
	c.mu.Unlock()
	for _, probe := range probes {
		errs = append(errs, probe())
	}
	if err := errors.Join(errs...); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Problem is an error that one goroutine sets and a probe reads.
type Problem struct{ err atomic.Pointer[error] }

// Set replaces the error, which may be nil.
func (p *Problem) Set(err error) { p.err.Store(&err) }

// Err is the probe.
func (p *Problem) Err() error {
	if err := p.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Pulse detects an event loop that is stuck. An idle loop is not stuck.
type Pulse struct{ busySince atomic.Pointer[time.Time] }

// stuckAfter is far more than a turn takes, even on a starved node.
const stuckAfter = time.Minute

// Busy marks the start of a turn of the loop.
func (p *Pulse) Busy() { p.busySince.Store(new(time.Now())) }

// Idle marks its end.
func (p *Pulse) Idle() { p.busySince.Store(nil) }

// During marks the loop as busy while work runs.
func (p *Pulse) During(work func()) {
	p.Busy()
	defer p.Idle()
	work()
}

// Err is a probe that fails while a turn is taking too long.
func (p *Pulse) Err() error {
	if since := p.busySince.Load(); since != nil && time.Since(*since) > stuckAfter {
		return fmt.Errorf("the event loop has been stuck for %s", time.Since(*since).Round(time.Second))
	}
	return nil
}

// endpoint is an HTTP server to run.
type endpoint struct {
	flag    string
	address string
	handler http.Handler
	tls     *tls.Config // nil for plain HTTP
}

func (d *Daemon) endpoints(healthHost string) []endpoint {
	var all []endpoint
	if d.metrics.port != 0 {
		all = append(all, d.metricsEndpoint())
	}
	if d.healthPort != 0 {
		mux := http.NewServeMux()
		mux.Handle("GET /healthz", &d.Live)
		mux.Handle("GET /readyz", &d.Ready)
		all = append(all, endpoint{flag: "health-probe-port", address: net.JoinHostPort(healthHost, strconv.Itoa(d.healthPort)), handler: mux})
	}
	if d.pprofAddress != "" {
		mux := http.NewServeMux()
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
		all = append(all, endpoint{flag: "pprof-bind-address", address: d.pprofAddress, handler: mux})
	}
	return all
}

// serve runs an endpoint until ctx ends. A port that the user asked for must be
// free. A default one is waited for, since traffic matters more than metrics.
func (d *Daemon) serve(ctx context.Context, e endpoint) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", e.address)
	if err != nil && ctx.Err() == nil {
		if d.flags.Given(e.flag) {
			return fmt.Errorf("--%s: %w", e.flag, err)
		}
		level.Error(d.Logger).Log("msg", "cannot listen; going on, and retrying", "flag", "--"+e.flag, "err", err)
	}
	for err != nil {
		if !kube.Sleep(ctx, rebindInterval) {
			return nil
		}
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", e.address)
	}
	if e.tls != nil {
		// This offers no HTTP/2, so a connection carries one request at a time.
		listener = tls.NewListener(netutil.LimitListener(listener, maxTLSConnections), e.tls)
	}
	server := &http.Server{
		Handler: e.handler, ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		// Anybody can fail a handshake, so that must not fill the log.
		ErrorLog: stdlog.New(log.NewStdlibAdapter(level.Debug(d.Logger)), "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving on %s: %w", e.address, err)
	}
	return nil
}
