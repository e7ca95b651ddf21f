package lab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// The other end-to-end tests are only as good as the lab's faults and
// instruments, so these check them against the bare kernel.

func TestMain(m *testing.M) { labtest.Main(m, lab.Needs{}) }

func TestResolveListsEveryAnswer(t *testing.T) {
	l := labtest.New(t)
	client, a, b := l.AddHost("client"), l.AddNode("a"), l.AddNode("b")
	for _, text := range []string{"198.19.0.1", "2001:db8::1:1"} {
		addr := netip.MustParseAddr(text)
		if got := l.Owners(client.Link(), addr); got != nil {
			t.Errorf("%v answer for %s, which they only accept", got, addr)
		}
		l.Run(a.Host, "ip", "address", "add", text, "dev", "eth0")
		if got := l.AwaitOwner(client.Link(), addr); got != "a" {
			t.Errorf("%s answers for %s, want a", got, addr)
		}
		l.Run(b.Host, "ip", "address", "add", text, "dev", "eth0")
		l.Eventually("two answers", func() error {
			if got := l.Owners(client.Link(), addr); !slices.Equal(got, []string{"a", "b"}) {
				return fmt.Errorf("%v answer for %s", got, addr)
			}
			return nil
		})
	}
}

func TestFaultsStopTrafficUntilUndone(t *testing.T) {
	l := labtest.New(t)
	client, node := l.AddHost("client"), l.AddNode("node")
	link := node.Link()
	drop := func(where labtest.Dropper, match string) func() func() error {
		return func() func() error {
			lift := l.Drop(where, match)
			return func() error { lift(); return nil }
		}
	}
	pair := func(fault, undo func() error) func() func() error {
		return func() func() error { l.Must(fault()); return undo }
	}
	for name, cause := range map[string]func() (undo func() error){
		"cut":       pair(link.Cut, link.Restore),
		"carrier":   pair(link.DropCarrier, link.Restore),
		"power":     pair(node.PowerOff, node.PowerOn),
		"partition": pair(func() error { return l.LAN.Partition(node.Host) }, l.LAN.Heal),
		"firewall":  drop(node, "meta l4proto { icmp, ipv6-icmp }"),
		"one way":   drop(link, ""),
		"loss":      drop(l.LAN, "numgen random mod 100 <= 99"),
	} {
		const period = 200 * time.Millisecond
		results := l.Outage(client, time.Millisecond, link.Addrs(), func() error {
			undo := cause()
			time.Sleep(period)
			return undo()
		})
		for addr, r := range results {
			if r.Outage < period/2 || r.Received >= r.Sent {
				t.Errorf("%s for %v: %s has %+v", name, period, addr, r)
			}
		}
	}
	cache, err := client.Link().Neighbours()
	l.Must(err)
	for _, addr := range link.Addrs() {
		if got := l.LAN.HostOf(cache[addr]); got != "node" {
			t.Errorf("the client's cache has %q for %s", got, addr)
		}
	}
}

func TestAPowerCutEndsAddressesThatExpire(t *testing.T) {
	l := labtest.New(t)
	h := l.AddHost("host")
	before := l.Run(h, "ip", "-brief", "address", "show", "lo")
	for _, addr := range []string{"198.19.0.1/32", "2001:db8::1:1/128"} {
		l.Run(h, "ip", "address", "add", addr, "dev", "lo", "valid_lft", "600", "preferred_lft", "0")
	}
	l.Must(h.PowerOff())
	l.Must(h.PowerOn())
	l.Must(labtest.Expect("lo", l.Run(h, "ip", "-brief", "address", "show", "lo"), before))
}

func TestNodesAcceptPoolAddresses(t *testing.T) {
	l := labtest.New(t)
	client, node := l.AddHost("client"), l.AddNode("node")
	l.Run(client, "ip", "route", "add", lab.PoolV4.String(), "via", node.Link().IPv4.String())
	l.Run(client, "ip", "route", "add", lab.PoolV6.String(), "via", node.Link().IPv6.String())
	var addrs []netip.Addr
	for v4, v6 := lab.PoolV4.Addr(), lab.PoolV6.Addr(); len(addrs) < 1000; {
		v4, v6 = v4.Next(), v6.Next()
		addrs = append(addrs, v4, v6)
	}
	lift := l.Drop(l.LAN, lab.Loss(2))
	for addr, r := range l.Outage(client, 50*time.Millisecond, addrs, func() error { lift(); return nil }) {
		if r.Received < 2 {
			t.Errorf("%s has %+v", addr, r)
		}
	}
}

func TestProcessLifecycle(t *testing.T) {
	l := labtest.New(t)
	h := l.AddHost("host")
	p, err := h.Start("sleeper", "sh", "-c", `trap 'exit 3' TERM; uname -n; ls /sys/class/net; while :; do sleep 0.05; done`)
	l.Must(err)
	awaitLog := func(want string) {
		l.Eventually("the host's name and links", func() error {
			if got := p.Logs(); got != want {
				return fmt.Errorf("the log is %q", got)
			}
			return nil
		})
	}
	const once = "host\neth0\nlo\n"
	awaitLog(once)
	if u := l.Usage(p); u.RSS == 0 {
		t.Errorf("usage is %+v", u)
	}
	l.Must(h.PowerOff())
	if p.Running() {
		t.Error("it runs without power")
	}
	l.Must(h.PowerOn())
	awaitLog(once + once)
	l.Must(p.Freeze())
	if status, err := p.Stop(); status != 3 || err != nil {
		t.Errorf("Stop() = %d, %v, want 3", status, err)
	}
}

func TestResetLeavesNothing(t *testing.T) {
	l := labtest.New(t)
	const objects = `
{apiVersion: v1, kind: Namespace, metadata: {name: app}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: app, finalizers: [example.com/stuck]}
spec: {type: LoadBalancer, clusterIP: 10.96.0.9, ports: [{port: 80, nodePort: 30080}]}
---
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: pool}, spec: {addresses: [198.19.0.0/24]}}
`
	for range 2 { // The second round needs the cluster address and node port back.
		l.Apply(objects)
		l.SetEndpoints("app/web", lab.Endpoint{Node: "a"})
		l.Must(l.ControlPlane.Reset(t.Context()))
		if got := l.Kubectl("get", "services,ipaddresspools", "-A", "-o", "name"); got != "service/kubernetes\n" {
			t.Fatalf("after a reset there is:\n%s", got)
		}
	}
}

// etcd's JSON gateway refuses a reply of more than 4 MiB, and a long run's Events are more.
func TestLargeSnapshotIsRestored(t *testing.T) {
	l := labtest.New(t)
	const objects = 5
	for i := range objects {
		l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: large-%d, namespace: default}, data: {filler: %s}}`, i, strings.Repeat("x", 1e6)))
	}
	restore := l.SnapshotEtcd()
	l.Kubectl("delete", "configmaps", "--all", "-n", "default")
	restore()
	l.Must(labtest.Expect("restored ConfigMaps", strings.Count(l.Kubectl("get", "configmaps", "-n", "default", "-o", "name"), "large-"), objects))
}

func TestAPIServerRestartKeepsStateAndRBAC(t *testing.T) {
	l := labtest.New(t)
	l.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`)
	node := l.AddNode("node")
	l.StopAPIServer()
	l.StartAPIServer()
	kubeconfig, err := l.ControlPlane.User("root", "system:masters").Kubeconfig(node.Host)
	l.Must(err)
	if got := l.Run(node.Host, "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "get", "nodes", "-o", "name"); got != "node/node\n" {
		t.Errorf("nodes: %q", got)
	}
	for _, c := range []*lab.Client{l.AsUser("somebody"), l.AsServiceAccount(lab.Namespace, "robot")} {
		if _, err := c.Kube.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("listing nodes without a role: %v", err)
		}
	}
}

func TestEventuallyGivesUp(t *testing.T) {
	fatal, calls := errors.New("fatal"), 0
	err := lab.Eventually(t.Context(), time.Hour, func() error { calls++; return lab.GiveUp(fatal) })
	if !errors.Is(err, fatal) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
