package speaker

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/internal/config/installation"
	"berthlb.io/berth/internal/config/staticfile"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/dataplane/gateway"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/layer2"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/links"
	"berthlb.io/berth/internal/speaker/static"
)

// maxRefreshSeconds is a year, which is far from any overflow.
const maxRefreshSeconds = 365 * 24 * 60 * 60

// Routing tables below 256 have names. Amazon's CNI and Cilium number theirs by link, from 2 on.
const defaultFirstTable, minFirstTable, maxFirstTable = 177000, 256, math.MaxInt32 - gateway.TableCount

// Options holds the speaker's own flags.
type Options struct {
	node, static    string
	stateDir        string
	bindAddr        netip.Addr
	bindPort        int
	wan             bool
	ignoreExcludeLB bool
	dataplane       bool
	marks           host.Marks
	firstTable      uint
	healthURL       string
	settings        protocol.Settings
	refreshSeconds  int
	excludePattern  string
	exclude         []*regexp.Regexp

	flags *daemon.Flags
}

// Define defines the flags.
func (o *Options) Define(f *daemon.Flags) {
	o.flags = f
	f.StringVar(&o.static, "static", "", "announce the addresses in this `file`, with no API server")
	f.StringVar(&o.stateDir, "state-dir", "", "with --static, keep the file's last valid version in this `directory`; by default the file's own")
	f.StringVar(&o.node, "node-name", "", "`name` of this node; required, except that with --static the host name is the default")
	f.Env("node-name", "METALLB_NODE_NAME")
	f.TextVar(&o.bindAddr, "ml-bindaddr", netip.Addr{}, "`address` for gossip; by default the Node's first")
	f.Env("ml-bindaddr", "METALLB_ML_BIND_ADDR")
	f.IntVar(&o.bindPort, "ml-bindport", 7946, "TCP and UDP `port` for gossip, the same on every node; with --static, 7947")
	f.Env("ml-bindport", "METALLB_ML_BIND_PORT")
	f.BoolVar(&o.wan, "ml-wan-config", false, "use memberlist's timers for slow networks")
	f.BoolVar(&o.ignoreExcludeLB, "ignore-exclude-lb", false, "ignore the label node.kubernetes.io/exclude-from-external-load-balancers")
	f.BoolVar(&o.dataplane, "dataplane", false, "steer connections among the nodes with nftables, so that they outlive drains and failovers; also answer ping, and serve gateways and egress; needs NET_ADMIN")
	f.TextVar(&o.marks, "route-marks", host.DefaultMarks, "`mask` of the bits in packet and connection marks that the data plane uses for gateways")
	f.UintVar(&o.firstTable, "route-tables", defaultFirstTable, "`number` of the first of the 128 routing tables that the data plane uses for gateways; with --lb-class, the default depends on the class")
	f.StringVar(&o.healthURL, "node-health-url", "", "take traffic only while this `URL` answers with success; without the flag, unless kube-proxy says on port 10256 that it is broken; empty turns both off")
	f.StringVar(&o.excludePattern, "exclude-interfaces", installation.DefaultExclude, "never use links whose names match this `regexp`; "+links.ExcludeFile+" replaces the default")

	d := protocol.Defaults
	f.DurationVar(&o.settings.Heartbeat, "heartbeat-interval", d.Heartbeat, "`time` between heartbeats; a failover takes three to four of them")
	f.IntVar(&o.settings.Probes, "probe-count", d.Probes, "`number` of probes that a node's kernel must miss to count as dead")
	f.DurationVar(&o.settings.Grace, "restart-grace", d.Grace, "`time` for which a live node keeps its addresses without its speaker")
	f.DurationVar(&o.settings.HoldDown, "hold-down", d.HoldDown, "`time` for which a preferred node must be fit before addresses move to it")
	f.IntVar(&o.settings.ARPRate, "arp-rate", d.ARPRate, "most ARP `packets` to originate in a second; 0 is no limit, 10 suits switches that inspect ARP")
	f.IntVar(&o.refreshSeconds, "gratuitous-arp-interval", int(d.Refresh/time.Second), "`seconds` between the announcements of an address at rest; 0 turns them off; without the flag, a node with many addresses takes longer")
	f.Env("gratuitous-arp-interval", "METALLB_GRATUITOUS_ARP_INTERVAL")
}

// completeRefresh leaves the default to pace itself. An interval that is given holds for any number of addresses.
func (o *Options) completeRefresh() error {
	if o.refreshSeconds < 0 || o.refreshSeconds > maxRefreshSeconds {
		return fmt.Errorf("--gratuitous-arp-interval: %d is not a number of seconds from 0 to %d", o.refreshSeconds, maxRefreshSeconds)
	}
	o.settings.Refresh, o.settings.RefreshGap = time.Duration(o.refreshSeconds)*time.Second, protocol.Defaults.RefreshGap
	if o.flags.Given("gratuitous-arp-interval") {
		o.settings.RefreshGap = 0
	}
	return nil
}

// Offline returns nil unless the speaker is to run without a cluster.
func (o *Options) Offline() *daemon.Offline {
	if !o.flags.Given("static") {
		return nil
	}
	return &daemon.Offline{Flag: "static", Useless: []string{"node-health-url", "ignore-exclude-lb", "hold-down", "dataplane", "route-marks", "route-tables"}, HealthPort: staticfile.HealthPort}
}

// Complete checks the flags.
func (o *Options) Complete() error {
	if o.flags.Given("static") {
		if err := o.completeStatic(); err != nil {
			return err
		}
	} else if o.flags.Given("state-dir") {
		return errors.New("--state-dir has no effect without --static; remove it")
	}
	switch {
	case o.node == "":
		return errors.New("--node-name is required")
	case len(validation.IsDNS1123Subdomain(o.node)) > 0:
		return fmt.Errorf("--node-name: %q is not a Node's name", o.node)
	case o.bindPort < 1 || o.bindPort > 65535:
		return fmt.Errorf("--ml-bindport: %d is not a port number", o.bindPort)
	case o.firstTable < minFirstTable || o.firstTable > maxFirstTable:
		return fmt.Errorf("--route-tables: %d is not a number from %d to %d", o.firstTable, minFirstTable, maxFirstTable)
	case o.bindAddr.IsUnspecified() || o.bindAddr.IsMulticast() || o.bindAddr.Zone() != "":
		return fmt.Errorf("--ml-bindaddr: %s is not an address at which other nodes can reach this one", o.bindAddr)
	}
	if u, err := url.Parse(o.healthURL); o.healthURL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "") {
		return errors.New("--node-health-url: not an http or https URL")
	}
	if err := o.completeRefresh(); err != nil {
		return err
	}
	if err := o.settings.Validate(); err != nil {
		return err
	}
	return o.readExclusions()
}

func (o *Options) completeStatic() error {
	if o.static == "" {
		return errors.New("--static needs the path of a file")
	}
	if o.settings.Grace < static.MinGrace {
		return fmt.Errorf("--restart-grace: with --static it must be at least %v, since the address expires before it ends", static.MinGrace)
	}
	if !o.flags.Given("ml-bindport") {
		o.bindPort = staticfile.GossipPort
	}
	if o.node == "" {
		name, _ := os.Hostname()       // Without one, Complete asks for the flag.
		o.node = strings.ToLower(name) // as a kubelet names its Node
	}
	return nil
}

// layer2 returns what the flags say of the announcer.
func (o *Options) layer2(gossip netip.Addr) layer2.Config {
	return layer2.Config{Node: o.node, Gossip: netip.AddrPortFrom(gossip, uint16(o.bindPort)), WAN: o.wan, Settings: o.settings, Exclude: o.exclude}
}

// routingFor keeps apart the tables of installations on one node, each of which has a loadBalancerClass of its own.
func (o *Options) routingFor(class string) gateway.Settings {
	s := gateway.Settings{Class: class, Marks: o.marks, FirstTable: uint32(o.firstTable)}
	if class != "" && !o.flags.Given("route-tables") {
		s.FirstTable += (1 + crc32.ChecksumIEEE([]byte(class))%4096) * gateway.TableCount
	}
	return s
}

func (o *Options) readExclusions() (err error) {
	var found bool
	if o.exclude, found, err = links.ReadExclusions(links.ExcludeFile); err != nil {
		return err
	}
	if o.excludePattern == "" || found && !o.flags.Given("exclude-interfaces") {
		return nil
	}
	re, err := regexp.Compile(o.excludePattern)
	if err != nil {
		return fmt.Errorf("--exclude-interfaces: %w", err)
	}
	o.exclude = append(o.exclude, re)
	return nil
}
