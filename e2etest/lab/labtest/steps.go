package labtest

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/e2etest/lab"
)

// resolveWindow is how long Owners listens. A speaker answers in well under a
// millisecond, given a CPU.
const resolveWindow = 100 * time.Millisecond

// must lets a call that returns a value and an error be checked in one line.
func must[T any](v T, err error) func(*Lab) T {
	return func(l *Lab) T {
		l.T.Helper()
		l.Must(err)
		return v
	}
}

// Apply applies YAML documents. Objects that name no namespace go to Berth's.
func (l *Lab) Apply(manifest string) {
	l.T.Helper()
	l.Must(l.Client.Apply(l.T.Context(), manifest))
}

// Delete deletes the objects that YAML documents name.
func (l *Lab) Delete(manifest string) {
	l.T.Helper()
	l.Must(l.Client.Delete(l.T.Context(), manifest))
}

// Kubectl runs kubectl as the administrator and returns its output.
func (l *Lab) Kubectl(args ...string) string {
	l.T.Helper()
	return must(l.Client.Kubectl(l.T.Context(), args...))(l)
}

// CreateNamespaces creates namespaces without labels.
func (l *Lab) CreateNamespaces(names ...string) {
	l.T.Helper()
	for _, name := range names {
		l.Must(l.CreateNamespace(l.T.Context(), name, nil))
	}
}

// SetEndpoints writes both families' EndpointSlices for "namespace/name".
func (l *Lab) SetEndpoints(service string, endpoints ...lab.Endpoint) {
	l.T.Helper()
	l.Must(l.Client.SetEndpoints(l.T.Context(), service, endpoints...))
}

// AwaitIngress waits until the Service "namespace/name" has n addresses, and returns them.
func (l *Lab) AwaitIngress(service string, n int) (addrs []netip.Addr) {
	l.T.Helper()
	l.Eventually(fmt.Sprintf("%d addresses for %s", n, service), func() (err error) {
		if addrs, err = l.Ingress(l.T.Context(), service); err == nil && len(addrs) != n {
			err = fmt.Errorf("it has %v", addrs)
		}
		return err
	})
	return addrs
}

// AsUser returns a client for a user, who has only what RBAC grants.
func (l *Lab) AsUser(name string, groups ...string) *lab.Client {
	l.T.Helper()
	return must(l.ControlPlane.User(name, groups...).Client())(l)
}

// AsTenant returns a client that has the shipped tenant role in an existing namespace, and nothing else.
func (l *Lab) AsTenant(namespace string) *lab.Client {
	l.T.Helper()
	l.Kubectl("create", "rolebinding", "tenant", "-n", namespace, "--clusterrole=berth-tenant", "--user="+namespace)
	client := l.AsUser(namespace)
	l.Eventually("the binding to take effect", func() error {
		_, err := client.Kube.CoreV1().Services(namespace).List(l.T.Context(), metav1.ListOptions{})
		return err
	})
	return client
}

// AsServiceAccount returns a client for an existing ServiceAccount.
func (l *Lab) AsServiceAccount(namespace, name string) *lab.Client {
	l.T.Helper()
	id := must(l.ControlPlane.ServiceAccount(l.T.Context(), namespace, name))(l)
	return must(id.Client())(l)
}

// StopAPIServer kills the API server; etcd keeps its state.
func (l *Lab) StopAPIServer() { l.ControlPlane.StopAPIServer() }

// StartAPIServer starts it again and waits until it is ready.
func (l *Lab) StartAPIServer() {
	l.T.Helper()
	l.Must(l.ControlPlane.StartAPIServer(l.T.Context()))
}

// AddSegment adds a switch with at most one prefix of each family.
func (l *Lab) AddSegment(name string, prefixes ...string) *lab.Segment {
	l.T.Helper()
	var parsed []netip.Prefix
	for _, p := range prefixes {
		parsed = append(parsed, must(netip.ParsePrefix(p))(l))
	}
	return must(l.Lab.AddSegment(name, parsed...))(l)
}

// AddHost adds a host on the segments, or on the LAN.
func (l *Lab) AddHost(name string, segments ...*lab.Segment) *lab.Host {
	l.T.Helper()
	return must(l.Lab.AddHost(name, segments...))(l)
}

// AddLink gives a host another link.
func (l *Lab) AddLink(h *lab.Host, s *lab.Segment, options ...lab.LinkOption) *lab.Link {
	l.T.Helper()
	return must(h.AddLink(s, options...))(l)
}

// AddNode adds a Ready node, with no speaker yet, on the segments or on the LAN.
func (l *Lab) AddNode(name string, segments ...*lab.Segment) *lab.Node {
	l.T.Helper()
	return must(l.Lab.AddNode(l.T.Context(), name, segments...))(l)
}

// StartController starts a controller, without waiting for it.
func (l *Lab) StartController(id string, flags ...string) *lab.Process {
	l.T.Helper()
	return must(l.Lab.StartController(id, flags...))(l)
}

// StartSpeaker starts a node's speaker, without waiting for it.
func (l *Lab) StartSpeaker(n *lab.Node, flags ...string) *lab.Process {
	l.T.Helper()
	return must(l.Lab.StartSpeaker(n, flags...))(l)
}

// StartNodes adds nodes on the LAN and starts their speakers, without waiting for them.
func (l *Lab) StartNodes(names ...string) []*lab.Node {
	l.T.Helper()
	var nodes []*lab.Node
	for _, name := range names {
		nodes = append(nodes, l.AddNode(name))
	}
	for _, n := range nodes {
		l.StartSpeaker(n)
	}
	return nodes
}

// AwaitReady waits until controllers or speakers pass /readyz.
func (l *Lab) AwaitReady(processes ...*lab.Process) {
	l.T.Helper()
	for _, p := range processes {
		l.Eventually(p.Name+" ready", func() error { return p.Ready(l.T.Context()) })
	}
}

// Stop stops a process with SIGTERM and requires exit status 0.
func (l *Lab) Stop(p *lab.Process) {
	l.T.Helper()
	if status := must(p.Stop())(l); status != 0 {
		l.T.Fatalf("%s exited with status %d on SIGTERM", p.Name, status)
	}
}

// Metrics scrapes a controller or speaker.
func (l *Lab) Metrics(p *lab.Process) lab.Metrics {
	l.T.Helper()
	return must(p.Metrics(l.T.Context()))(l)
}

// Usage returns the CPU time and memory of a process.
func (l *Lab) Usage(p *lab.Process) lab.Usage {
	l.T.Helper()
	return must(p.Usage())(l)
}

// Run runs a command on a host and returns its output.
func (l *Lab) Run(h *lab.Host, program string, args ...string) string {
	l.T.Helper()
	return must(h.Run(l.T.Context(), program, args...))(l)
}

// A Dropper is a host, link or segment.
type Dropper interface {
	Drop(ctx context.Context, match string) (*lab.Filter, error)
}

// Drop has a host, link or segment drop what fits an nftables match, until lift is called.
func (l *Lab) Drop(where Dropper, match string) (lift func()) {
	l.T.Helper()
	filter := must(where.Drop(l.T.Context(), match))(l)
	return func() {
		l.T.Helper()
		l.Must(filter.Remove(l.T.Context()))
	}
}

// Owners asks for an address from a link, and names all hosts that answers point to.
func (l *Lab) Owners(from *lab.Link, addr netip.Addr) []string {
	l.T.Helper()
	return must(from.Owners(l.T.Context(), resolveWindow, addr))(l)[addr]
}

// ExpectOwners is Owners for an address that should be answered, where one late answer must not fail the test.
func (l *Lab) ExpectOwners(from *lab.Link, addr netip.Addr) []string {
	l.T.Helper()
	return must(from.ExpectOwners(l.T.Context(), resolveWindow, addr))(l)[addr]
}

// AwaitOwner waits until one host, and the same, answers for all the addresses, and names it.
func (l *Lab) AwaitOwner(from *lab.Link, addrs ...netip.Addr) (owner string) {
	l.T.Helper()
	l.Eventually("one owner", func() error {
		owners := must(from.Owners(l.T.Context(), resolveWindow, addrs...))(l)
		first := owners[addrs[0]]
		for _, a := range addrs {
			if len(first) != 1 || !slices.Equal(owners[a], first) {
				return fmt.Errorf("%s is answered by %v, %s by %v", addrs[0], first, a, owners[a])
			}
		}
		owner = first[0]
		return nil
	})
	return owner
}

// Outage pings the addresses from a host, causes a fault once all answer, and
// returns the results once all answer again.
func (l *Lab) Outage(from *lab.Host, interval time.Duration, addrs []netip.Addr, fault func() error) lab.PingResults {
	l.T.Helper()
	pinger := must(from.StartPing(l.T.Context(), interval, addrs...))(l)
	l.Must(pinger.Await(l.T.Context(), Patience))
	l.Must(fault())
	l.Must(pinger.Await(l.T.Context(), Patience))
	return pinger.Stop()
}
