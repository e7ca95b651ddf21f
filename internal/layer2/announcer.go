// Package layer2 runs the failover machine on a real node: it gives it time and
// packets, and sends what it asks for.
package layer2

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/layer2/failover"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/links"
	"berthlb.io/berth/internal/layer2/memberlist"
	"berthlb.io/berth/internal/layer2/message"
)

const (
	// prepareLimit bounds the wait for Config.Prepare. That takes about a millisecond
	// unless the kernel is busy, and no packet could be served before it ends.
	prepareLimit = 100 * time.Millisecond
	// handoverLimit bounds a stopping speaker's wait for its successors, which is
	// over in milliseconds unless their view of the API lags.
	handoverLimit = 3 * time.Second
)

// Config describes an Announcer.
type Config struct {
	Node string
	// Static is for a speaker without a cluster.
	Static bool
	// Gossip is this node's address and the gossip port.
	Gossip netip.AddrPort
	// WAN selects memberlist's timers for slow networks.
	WAN      bool
	Keys     message.Keyring
	Settings protocol.Settings
	// Exclude matches the names of links to leave alone.
	Exclude []*regexp.Regexp
	// Wake is called when there are Events to collect. It must not block.
	Wake func()
	// Prepare is called by Collect with the addresses that this node has just taken. They are
	// announced when it returns nil, or after prepareLimit. If it is nil, nothing waits.
	Prepare func([]netip.Addr) error
	// CheckHealth runs the node's health check once, and may block. This node takes an address
	// from an unhealthy holder only after that has passed. It may be nil.
	CheckHealth func(context.Context) error
	// Pulse shows whether the loop is stuck.
	Pulse    *daemon.Pulse
	Logger   log.Logger
	Registry prometheus.Registerer
}

// Announcer answers ARP and NDP for the addresses that this node holds. One goroutine calls its
// methods. Only Leave and Close wait for the loop, which never waits for the API server or the log.
type Announcer struct {
	// loop has the state of the loop's goroutine. Only its config, mailbox, latest, member and multicast are shared.
	loop
	watcher *links.Watcher
	initial links.State
	// addresses is those that the packet filters let in.
	addresses map[netip.Addr]bool
	// listed is room for a list of them, which a burst of Services needs several times a second.
	listed []netip.Addr
	// troubles is those that Collect has logged.
	troubles map[protocol.Trouble]bool
	// done is closed when the loop has ended, and the sockets are closed.
	done chan struct{}
}

// newAnnouncer returns an Announcer that has no sockets yet.
func newAnnouncer(c Config) *Announcer {
	var boot [8]byte
	_, _ = rand.Read(boot[:]) // never fails
	a := &Announcer{addresses: map[netip.Addr]bool{}, done: make(chan struct{}), loop: loop{
		config: c, keys: c.Keys, epoch: lastBeat(c.Settings.Heartbeat), machine: failover.New(c.Node, binary.BigEndian.Uint64(boot[:])|1, c.Settings, 0),
		mailbox: mailbox{eventFD: -1}, udp: datagrams{fd: -1}, icmp: echoSockets{fds: [2]int{-1, -1}}, checkHealth: kube.NewSignal(), links: linkSet{filters: filtersFor(nil)},
		multicast: &memberships{logger: c.Logger, wake: kube.NewSignal(), joined: map[message.LinkID]*linkGroups{}},
	}}
	if c.Static {
		a.machine.SetStatic()
	}
	if c.Prepare != nil {
		a.machine.AwaitPreparation(prepareLimit)
	}
	return a
}

// lastBeat returns the last whole heartbeat of the wall clock. Speakers that count from there send their
// heartbeats together, as far as their clocks agree, and so wake less often. Nothing else depends on that.
func lastBeat(heartbeat time.Duration) time.Time {
	now := time.Now()
	return now.Add(now.Truncate(heartbeat).Sub(now)) // This keeps the monotonic reading.
}

// Open opens the sockets. Nothing is sent before Start, which must follow.
func Open(c Config) (_ *Announcer, err error) {
	a := newAnnouncer(c)
	defer func() {
		if err != nil {
			a.closeSockets()
		}
	}()
	if a.mailbox.eventFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, fmt.Errorf("opening an eventfd: %w", err)
	}
	if err := a.udp.listen(c.Gossip); err != nil {
		return nil, err
	}
	if a.poller, err = newPoller(); err != nil {
		return nil, err
	}
	if err := a.poller.add(a.mailbox.eventFD, a.udp.fd); err != nil {
		return nil, fmt.Errorf("polling the gossip port: %w", err)
	}
	if a.watcher, err = links.NewWatcher(c.Exclude, c.Gossip.Addr()); err != nil {
		return nil, err
	}
	if a.initial, err = a.watcher.Scan(); err != nil {
		return nil, err
	}
	a.links.open = func(l protocol.Link, f filters) (linkConn, error) {
		return openPacketSockets(a.poller, l, a.machine.EtherType(), f)
	}
	a.setLinks(a.initial)
	if errs := a.mailbox.events.linkErrors; slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, unix.EPERM) }) {
		return nil, errs[0]
	}
	if err := a.icmp.open(a.poller, mathrand.Uint32()); err != nil {
		return nil, err
	}
	a.member, err = memberlist.Listen(memberlist.Config{
		Node: c.Node, Bind: a.udp.local, Advertise: c.Gossip, WAN: c.WAN, Keys: c.Keys, Logger: c.Logger, Send: a.sendDatagram,
		Changed: func(node string, alive bool) { a.mailbox.post(func() { a.machine.SetMember(node, alive) }) },
	})
	if err != nil {
		return nil, err
	}
	a.metrics = newMetrics(c.Registry, a.member.Members)
	return a, nil
}

// sendDatagram may be called by memberlist after the socket has been closed, and
// its descriptor reused.
func (a *Announcer) sendDatagram(b []byte, to netip.AddrPort) error {
	a.mailbox.mu.Lock()
	defer a.mailbox.mu.Unlock()
	if a.mailbox.closed {
		return unix.EBADF
	}
	return a.udp.send(b, to)
}

// Start starts the loop. Its first step sees all the input that came before.
func (a *Announcer) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { a.member.Run(ctx) })
	wg.Go(func() { a.multicast.run(ctx) })
	wg.Go(func() { a.runHealthChecks(ctx) })
	wg.Go(func() {
		a.watcher.Run(ctx, a.initial,
			func(s links.State) { a.mailbox.post(func() { a.setLinks(s) }) },
			func(err error) { level.Warn(a.config.Logger).Log("msg", "could not read the links", "err", err) })
	})
	go func() {
		defer close(a.done)
		if err := a.run(); err != nil {
			a.mailbox.report(func(e *Events) { e.Err = err })
			a.config.Wake()
		}
		cancel()
		wg.Wait()
		a.closeSockets()
	}()
}

func (a *Announcer) runHealthChecks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.checkHealth:
		}
		startedAt := time.Since(a.epoch)
		passed := a.config.CheckHealth == nil || a.config.CheckHealth(ctx) == nil
		a.mailbox.post(func() { a.machine.HealthChecked(startedAt, passed) })
	}
}

// Leave hands over every address that another node can take. It returns when
// they have been taken, or after handoverLimit.
func (a *Announcer) Leave() {
	settled := make(chan struct{})
	a.mailbox.post(func() {
		a.machine.Leave()
		a.settled = settled
	})
	select {
	case <-settled:
	case <-a.done:
	case <-time.After(handoverLimit):
	}
}

// Close stops the loop, which tells the others to answer by proxy, and closes the sockets.
func (a *Announcer) Close() {
	a.mailbox.post(func() { a.stopping = true })
	<-a.done
}

func (a *Announcer) closeSockets() {
	a.mailbox.close()
	unix.Close(a.udp.fd)
	a.icmp.close()
	a.links.set(nil)
	if a.watcher != nil {
		a.watcher.Close()
	}
	if a.poller != nil {
		a.poller.close()
	}
}

// Node is a node at a resource version.
type Node struct {
	eligibility.Node
	Version uint64
}

// SetNodes deletes some nodes, and then adds or replaces others. Version is the
// resource version of all Nodes, which a static speaker does not have.
func (a *Announcer) SetNodes(version uint64, deleted []string, changed []Node) {
	a.mailbox.post(func() {
		if !a.config.Static {
			a.machine.SetNodesVersion(version)
		}
		for _, name := range deleted {
			a.machine.DeleteNode(name)
		}
		for _, n := range changed {
			a.machine.SetNode(n.Node, n.Version)
		}
	})
}

// SetHealthy passes on the result of this node's health check.
func (a *Announcer) SetHealthy(healthy bool) {
	a.mailbox.post(func() { a.machine.SetHealthy(healthy) })
}

// SetSteering tells the other speakers whether this node's kernel steers connections.
func (a *Announcer) SetSteering(steering bool) {
	a.mailbox.post(func() { a.machine.SetSteering(steering) })
}

// Report returns how the speaker stands, or nil at first. It may be newer than what Collect has returned.
func (a *Announcer) Report() *failover.Report { return a.latest.Load() }

// PreferLinks gives the links that a configuration names precedence, on a node that has too many.
func (a *Announcer) PreferLinks(model *config.Model) {
	named := map[string]bool{}
	for _, pool := range model.Pools {
		for _, adv := range pool.L2 {
			for _, name := range adv.Interfaces {
				named[name] = true
			}
		}
	}
	a.watcher.Prefer(slices.Sorted(maps.Keys(named)))
}

// SetKeys replaces the gossip keys.
func (a *Announcer) SetKeys(keys message.Keyring) {
	a.mailbox.post(func() { a.keys = keys })
	if err := a.member.SetKeys(keys); err != nil {
		level.Error(a.config.Logger).Log("msg", "could not change memberlist's keys", "err", err)
	}
}

// SetGroups adds or replaces address groups, and lets the packets for them in. It withdraws
// each address of old that is in none of the groups.
func (a *Announcer) SetGroups(groups []*eligibility.AddressGroup, old []netip.Addr) {
	before, wanted := len(a.addresses), map[netip.Addr]bool{}
	for _, g := range groups {
		for _, addr := range g.Addresses {
			wanted[addr], a.addresses[addr] = true, true
		}
	}
	var withdrawn []netip.Addr
	for _, addr := range old {
		if a.addresses[addr] && !wanted[addr] {
			delete(a.addresses, addr)
			withdrawn = append(withdrawn, addr)
		}
	}
	if len(withdrawn) > 0 || len(a.addresses) != before {
		a.listed = slices.AppendSeq(a.listed[:0], maps.Keys(a.addresses))
		f := filtersFor(a.listed)
		a.mailbox.post(func() { a.reportErrors(a.links.setFilters(f)) })
		a.multicast.setAddresses(slices.Clone(slices.DeleteFunc(a.listed, netip.Addr.Is4)))
	}
	a.mailbox.post(func() { a.machine.SetGroups(groups, withdrawn) })
}

// Remember says which node last held an address. Call it after SetGroups, and before Start.
func (a *Announcer) Remember(addr netip.Addr, node string) {
	a.mailbox.post(func() { a.machine.Remember(addr, node) })
}

// RequestMove hands an address to another node, if that can be done within a time.
func (a *Announcer) RequestMove(id string, addr netip.Addr, to string, within time.Duration) {
	a.mailbox.post(func() { a.machine.Request(id, addr, to, within) })
}

// CancelMove undoes the RequestMove of that id.
func (a *Announcer) CancelMove(id string, addr netip.Addr) {
	a.mailbox.post(func() { a.machine.CancelRequest(id, addr) })
}
