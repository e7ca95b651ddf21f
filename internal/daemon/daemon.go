package daemon

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/version"
)

// Program describes one of the daemons.
type Program struct {
	// Name is that of its binary.
	Name string
	// Optional programs read neither the configuration nor the speakers' key.
	Optional bool
	// Summary opens the text of --help.
	Summary string
	// HealthHost is where the health endpoints listen. Empty means everywhere.
	HealthHost string
	// Flags defines the program's own flags, and Validate checks them. Either
	// may be nil.
	Flags    func(*Flags)
	Validate func() error
	// Offline, if set, returns whether the flags ask for a run without an API server. The
	// Daemon then has no Client.
	Offline func() *Offline
	// Run does the work. It returns nil, once it has stopped cleanly, after ctx
	// ends at SIGTERM or SIGINT.
	Run func(ctx context.Context, d *Daemon) error
}

// Daemon is what a running Program is given.
type Daemon struct {
	Options
	Logger   log.Logger
	Registry *prometheus.Registry
	Client   *kube.Client
	// Live is /healthz: it fails when only a restart would help. Ready is
	// /readyz, and fails until a probe has been added.
	Live, Ready Check

	flags    *Flags
	reviewer *reviewer
}

// Exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

// connectionChecks drops a silent connection to the API server after 15 s, where client-go takes 45 s.
// All requests share one connection, so until then a dead server hides every change, even if other
// servers work. client-go reads these settings only from the environment.
var connectionChecks = map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "5", "HTTP2_PING_TIMEOUT_SECONDS": "10"}

// Main runs p and exits.
func Main(p Program) {
	if os.Getenv("GOGC") == "" {
		paceGC()
	}
	for name, seconds := range connectionChecks {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, seconds) // It fails only for a malformed name.
		}
	}
	os.Exit(p.main(os.Args[1:], os.Stdout, os.Stderr))
}

func (p Program) main(args []string, stdout, stderr io.Writer) int {
	d := &Daemon{flags: &Flags{FlagSet: flag.NewFlagSet(p.Name, flag.ContinueOnError)}}
	d.flags.SetOutput(io.Discard)
	d.define(d.flags)
	if !p.Optional {
		d.defineCore(d.flags)
	}
	if p.Flags != nil {
		p.Flags(d.flags)
	}
	err := d.flags.parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		d.flags.printUsage(stdout, p.Summary)
		return 0
	case err == nil && d.version:
		fmt.Fprintln(stdout, "berth", p.Name, version.String())
		return 0
	case err == nil:
		err = d.setUp(p, stdout)
	}
	if err != nil {
		fmt.Fprintf(stderr, "%s: %v\nSee %[1]s --help.\n", p.Name, err)
		return exitUsage
	}

	level.Info(d.Logger).Log("msg", "starting", "program", p.Name, "version", version.String(), "namespace", d.Namespace)
	if err := d.run(p); err != nil {
		// Whatever the log level, an exit says why.
		fmt.Fprintf(stderr, "%s: %v\n", p.Name, err)
		return exitFailed
	}
	level.Info(d.Logger).Log("msg", "stopped")
	return 0
}

func (d *Daemon) setUp(p Program, logs io.Writer) (err error) {
	if d.Logger, err = newLogger(logs, d.logLevel); err != nil {
		return err
	}
	var offline *Offline
	if p.Offline != nil {
		offline = p.Offline()
	}
	if offline != nil {
		err = d.completeOffline(offline)
	} else {
		err = d.complete(!p.Optional)
	}
	if err != nil {
		return err
	}
	if d.healthPort < 0 || d.healthPort > 65535 {
		return fmt.Errorf("--health-probe-port: %d is not a port number", d.healthPort)
	}
	if err := d.metrics.complete(d.flags, d.PodName, d.Logger); err != nil {
		return err
	}
	if p.Validate != nil {
		if err := p.Validate(); err != nil {
			return err
		}
	}
	d.Ready.failure = errors.New("starting")
	d.Registry = prometheus.NewRegistry()
	DeclareMetrics(d.Registry, p.Name)
	if offline != nil {
		return nil
	}

	cfg, err := restConfig(cmp.Or(d.kubeconfig, os.Getenv("KUBECONFIG")))
	if err != nil {
		return err
	}
	cfg.UserAgent = "berth-" + p.Name + "/" + version.String()
	if d.Client, err = kube.NewClient(cfg, d.Logger, d.Registry); err != nil {
		return err
	}
	d.reviewer, err = newReviewer(cfg)
	return err
}

func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		cfg, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("--kubeconfig is required outside a Pod")
		}
		return cfg, err
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return cfg, nil
}

// run keeps the endpoints up until the program has stopped. A second signal ends
// the process at once.
func (d *Daemon) run(p Program) error {
	if d.trial {
		return d.try()
	}
	serving, stopServing := context.WithCancel(context.Background())
	defer stopServing()
	group, serving := errgroup.WithContext(serving)
	for _, e := range d.endpoints(p.HealthHost) {
		group.Go(func() error { return d.serve(serving, e) })
	}

	ctx, stop := signal.NotifyContext(serving, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	context.AfterFunc(ctx, func() {
		stop()
		d.Ready.Add(func() error { return errors.New("stopping") })
	})
	err := p.Run(ctx, d)
	stopServing()
	return errors.Join(err, group.Wait())
}
