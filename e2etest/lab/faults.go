package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func (k *Link) onPort(f func(netlink.Link) error) error {
	if err := k.Segment.fabric.Do(func() error { return f(k.port) }); err != nil {
		return fmt.Errorf("switch port of %s on %s: %w", k.Name, k.Host.Name, err)
	}
	return nil
}

func (k *Link) moveTo(bridge int) error {
	return k.onPort(func(port netlink.Link) error { return netlink.LinkSetMasterByIndex(port, bridge) })
}

// Cut stops all frames on the link, silently: the host keeps its carrier.
func (k *Link) Cut() error { return k.onPort(netlink.LinkSetNoMaster) }

// DropCarrier pulls the link's cable.
func (k *Link) DropCarrier() error { return k.onPort(netlink.LinkSetDown) }

// Restore undoes Cut, DropCarrier and the link's part in a partition.
func (k *Link) Restore() error {
	return errors.Join(k.moveTo(k.Segment.bridge), k.onPort(netlink.LinkSetUp))
}

func (h *Host) eachLink(f func(*Link) error) error {
	var errs []error
	for _, k := range h.Links() {
		errs = append(errs, f(k))
	}
	return errors.Join(errs...)
}

// Cut silently cuts all the host's links. Its processes run on.
func (h *Host) Cut() error { return h.eachLink((*Link).Cut) }

// Restore restores all the host's links.
func (h *Host) Restore() error { return h.eachLink((*Link).Restore) }

// PowerOff cuts the host's links and then kills its processes, so that no
// farewell, not even a TCP reset, gets out. It leaves a Node object as it is.
func (h *Host) PowerOff() error {
	if err := h.Cut(); err != nil {
		return err
	}
	running := h.killAll()
	h.mu.Lock()
	h.unpowered = append(h.unpowered, running...)
	h.mu.Unlock()
	return h.eachLink((*Link).DropCarrier) // which empties the neighbour cache
}

// PowerOn restores the host's links and starts the processes that PowerOff killed. The host
// comes back without the addresses that a static speaker had given it.
func (h *Host) PowerOn() error {
	h.mu.Lock()
	processes := h.unpowered
	h.unpowered = nil
	h.mu.Unlock()
	errs := []error{h.Do(dropExpiringAddresses), h.Restore(), h.reboot()}
	for _, p := range processes {
		errs = append(errs, p.Start())
	}
	return errors.Join(errs...)
}

// dropExpiringAddresses removes those that have a lifetime. The permanent ones stand for
// what a host's own configuration would bring back.
func dropExpiringAddresses() error {
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, a := range addrs {
		if a.Flags&unix.IFA_F_PERMANENT != 0 {
			continue
		}
		link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: a.LinkIndex}}
		// It may just have expired.
		if failure := netlink.AddrDel(link, &netlink.Addr{IPNet: a.IPNet}); failure != nil && !errors.Is(failure, unix.EADDRNOTAVAIL) {
			err = errors.Join(err, fmt.Errorf("removing %s: %w", a.IPNet, failure))
		}
	}
	return err
}

// Partition moves the hosts to a switch of their own, where they reach each
// other and nobody else. Each call makes another island.
func (s *Segment) Partition(hosts ...*Host) error {
	island, err := addBridge(s.fabric)
	if err != nil {
		return err
	}
	for _, k := range s.Links() {
		if slices.Contains(hosts, k.Host) {
			err = errors.Join(err, k.moveTo(island))
		}
	}
	return err
}

// Heal rejoins the islands that Partition made, and links that were cut.
func (s *Segment) Heal() error {
	var errs []error
	for _, k := range s.Links() {
		errs = append(errs, k.moveTo(s.bridge))
	}
	return errors.Join(errs...)
}

// A Filter is a set of nftables rules in force.
type Filter struct {
	host  *Host
	table string
}

// Remove lifts the filter.
func (f *Filter) Remove(ctx context.Context) error {
	_, err := f.host.RunInput(ctx, "delete table "+f.table, "nft", "-f", "-")
	return err
}

func (h *Host) filter(ctx context.Context, family, rule string, hooks ...string) (*Filter, error) {
	f := &Filter{host: h, table: fmt.Sprint(family, " fault", serial.Add(1))}
	var script strings.Builder
	fmt.Fprintf(&script, "table %s {\n", f.table)
	for i, hook := range hooks {
		fmt.Fprintf(&script, "chain c%d { type filter hook %s priority -500; %s; }\n", i, hook, rule)
	}
	_, err := h.RunInput(ctx, script.String()+"}\n", "nft", "-f", "-")
	return f, err
}

// Drop is a firewall on the host: it drops arriving IP packets that fit an
// nftables match, such as "udp dport 7946". Packet sockets still see them.
func (h *Host) Drop(ctx context.Context, match string) (*Filter, error) {
	return h.filter(ctx, "inet", match+" drop", "prerouting")
}

// Drop makes the switch drop frames from this link that fit an nftables match.
// An empty match leaves a link that works in one direction only.
func (k *Link) Drop(ctx context.Context, match string) (*Filter, error) {
	return k.Segment.fabric.filter(ctx, "netdev", match+" drop", k.ingress())
}

// Drop makes the switch drop frames that fit an nftables match, such as
// "th dport 7946" or "ether type arp", from all links that it has now.
func (s *Segment) Drop(ctx context.Context, match string) (*Filter, error) {
	var hooks []string
	for _, k := range s.Links() {
		hooks = append(hooks, k.ingress())
	}
	return s.fabric.filter(ctx, "netdev", match+" drop", hooks...)
}

// Loss returns a match for Drop that fits a random share of frames.
func Loss(percent int) string { return fmt.Sprint("numgen random mod 100 < ", percent) }

func (k *Link) ingress() string { return fmt.Sprintf("ingress device %q", k.port.Name) }
