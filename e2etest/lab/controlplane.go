package lab

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	apiPort = 6443
	etcdURL = "http://127.0.0.1:2379"
	// apiName is the name in the API server's certificate. Clients check it in
	// place of the address, which differs from segment to segment.
	apiName = "kubernetes"
	// startTimeout is many times the usual few seconds, for busy machines.
	startTimeout = 2 * time.Minute
)

// ClusterOptions describe a control plane. The zero value is a dual-stack
// cluster with Berth's namespace, CRDs and roles.
type ClusterOptions struct {
	// IPv4Only gives Services IPv4 cluster addresses only.
	IPv4Only bool
	// CRDs are the files or directories to install, absolute or relative to
	// the checkout. Nil means config/crd.
	CRDs []string
	// Bare leaves out the namespace, the CRDs and the roles, for a manifest to bring.
	Bare bool
	// APIServerFlags are added to kube-apiserver's.
	APIServerFlags []string
}

// A ControlPlane is a real etcd and kube-apiserver, with RBAC, on one host.
type ControlPlane struct {
	Host      *Host
	Etcd      *Process
	APIServer *Process
	Admin     *Client

	dir      string // in the sandbox's memory
	ca       *keyPair
	toEtcd   *http.Transport
	baseline map[string]etcdEntry
}

// StartControlPlane starts a control plane and waits until it is ready.
func StartControlPlane(ctx context.Context, o ClusterOptions) (_ *ControlPlane, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the lab must run inside lab.Sandbox; in a test package, call labtest.Main from TestMain")
	}
	c := &ControlPlane{}
	if c.dir, err = os.MkdirTemp("/run", "control-plane-"); err != nil {
		return nil, err
	}
	if c.Host, err = newHost("control-plane", c.dir); err != nil {
		return nil, err
	}
	c.toEtcd = &http.Transport{DialContext: c.Host.Dial}
	if err := c.start(ctx, o); err != nil {
		for _, p := range c.Host.Processes() {
			err = fmt.Errorf("%w\nend of the log of %s:\n%s", err, p.Name, Tail(p.Logs(), 10))
		}
		c.Close()
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, o ClusterOptions) (err error) {
	if err := c.writeKeys(); err != nil {
		return err
	}
	if c.Admin, err = c.User("admin", "system:masters").Client(); err != nil {
		return err
	}
	// A lone member need not wait a second before it elects itself.
	c.Etcd, err = c.Host.Start("etcd", "etcd", "--data-dir="+c.file("etcd"), "--heartbeat-interval=20", "--election-timeout=100",
		"--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls=http://127.0.0.1:2380", "--initial-advertise-peer-urls=http://127.0.0.1:2380",
		"--initial-cluster=default=http://127.0.0.1:2380")
	if err != nil {
		return err
	}
	if err := c.awaitEtcd(ctx); err != nil {
		return err
	}
	serviceRanges := "10.96.0.0/16,fd00:96::/112"
	if o.IPv4Only {
		serviceRanges = "10.96.0.0/16"
	}
	c.APIServer, err = c.Host.Start("kube-apiserver", "kube-apiserver", append([]string{
		"--etcd-servers=" + etcdURL,
		"--advertise-address=" + LANv4.Addr().Next().String(),
		fmt.Sprint("--secure-port=", apiPort),
		"--tls-cert-file=" + c.file("server.crt"),
		"--tls-private-key-file=" + c.file("server.key"),
		"--client-ca-file=" + c.CAFile(),
		"--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.file("server.key"),
		"--service-account-signing-key-file=" + c.file("server.key"),
		"--kubelet-client-certificate=" + c.file("server.crt"),
		"--kubelet-client-key=" + c.file("server.key"),
		"--kubelet-preferred-address-types=InternalIP",
		"--service-cluster-ip-range=" + serviceRanges,
		"--allow-privileged",
	}, o.APIServerFlags...)...)
	if err != nil {
		return err
	}
	if err := c.awaitAPIServer(ctx); err != nil {
		return err
	}
	if err := c.install(ctx, o); err != nil {
		return err
	}
	c.baseline, err = c.dump(ctx)
	return err
}

func (c *ControlPlane) file(name string) string { return filepath.Join(c.dir, name) }

// CAFile returns the path of the cluster's root certificate.
func (c *ControlPlane) CAFile() string { return c.file("ca.crt") }

func (c *ControlPlane) writeKeys() (err error) {
	if c.ca, err = issue(&x509.Certificate{Subject: pkix.Name{CommonName: "lab"}}, nil); err != nil {
		return err
	}
	server, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: apiName},
		DNSNames:    []string{apiName},
		IPAddresses: []net.IP{net.IPv4(10, 96, 0, 1)}, // as Pods know it
	}, c.ca)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(c.CAFile(), c.ca.certPEM, 0o600),
		os.WriteFile(c.file("server.crt"), server.certPEM, 0o600),
		os.WriteFile(c.file("server.key"), server.keyPEM, 0o600),
	)
}

func (c *ControlPlane) install(ctx context.Context, o ClusterOptions) error {
	if o.Bare {
		return nil
	}
	if o.CRDs == nil {
		o.CRDs = []string{"config/crd"}
	}
	return errors.Join(c.Admin.CreateNamespace(ctx, Namespace, nil), c.Admin.ApplyFiles(ctx, o.CRDs...), c.applyRoles(ctx))
}

// await waits for check to pass, and gives up at once if a process has crashed.
func (c *ControlPlane) await(ctx context.Context, check func() error) error {
	return Eventually(ctx, startTimeout, func() error {
		if err := crashes(c.Host.Processes()); err != nil {
			return GiveUp(err)
		}
		return check()
	})
}

// awaitEtcd comes before a start of the API server, which would wait a second between attempts to connect.
func (c *ControlPlane) awaitEtcd(ctx context.Context) error {
	// One key is enough, and the gateway refuses a reply of more than 4 MiB.
	return c.await(ctx, func() error { return c.etcd(ctx, "range", etcdEntry{Key: []byte("/registry/")}, &struct{}{}) })
}

func (c *ControlPlane) awaitAPIServer(ctx context.Context) error {
	return c.await(ctx, func() error {
		if err := c.Admin.Kube.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		// These come a little later, and belong in the baseline.
		_, err := c.Admin.Kube.CoreV1().Services("default").Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	})
}

// StartReplica starts one more API server over the same etcd, on a host of the LAN. It does
// not wait for it.
func (l *Lab) StartReplica(h *Host) (*Process, error) {
	args := slices.DeleteFunc(slices.Clone(l.ControlPlane.APIServer.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "--etcd-servers=") || strings.HasPrefix(arg, "--advertise-address=")
	})
	args = append(args, "--etcd-servers=http://"+netip.AddrPortFrom(l.LAN.api.IPv4, 2379).String(), "--advertise-address="+h.Link().IPv4.String())
	return h.Start("kube-apiserver-"+h.Name, args[0], args[1:]...)
}

// StopAPIServer kills the API server. etcd keeps the cluster's state.
func (c *ControlPlane) StopAPIServer() { c.APIServer.Kill() }

// StartAPIServer starts it again and waits until it is ready.
func (c *ControlPlane) StartAPIServer(ctx context.Context) error {
	if err := c.APIServer.Start(); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

// Close kills the control plane and frees its storage.
func (c *ControlPlane) Close() {
	c.toEtcd.CloseIdleConnections()
	c.Host.close()
	os.RemoveAll(c.dir)
}
