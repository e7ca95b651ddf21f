package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// These make a segment's bridge behave like some real switches and bonds.

// AnswerFromTable makes the switch answer ARP and NDP for the link's addresses, as an EVPN
// leaf does, even after Silence. Requests that are sent to the link's MAC still reach it too.
func (k *Link) AnswerFromTable(ctx context.Context) error {
	var addrs []netlink.Addr
	if err := k.Host.Do(func() (err error) {
		addrs, err = netlink.AddrList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: k.index}}, netlink.FAMILY_ALL)
		return err
	}); err != nil {
		return err
	}
	_, err := k.Segment.fabric.Run(ctx, "ip", "link", "set", k.port.Name, "type", "bridge_slave", "proxy_arp_wifi", "on", "neigh_suppress", "on")
	return errors.Join(err, k.onPort(func(port netlink.Link) error {
		bridge, err := netlink.LinkByIndex(k.Segment.bridge)
		if err != nil {
			return err
		}
		// The table needs IPv6 on the bridge. Without an address, the bridge still says nothing of its own.
		conf := "/proc/sys/net/ipv6/conf/" + bridge.Attrs().Name
		errs := []error{
			os.WriteFile(conf+"/addr_gen_mode", []byte("1"), 0), os.WriteFile(conf+"/disable_ipv6", []byte("0"), 0),
			netlink.NeighSet(k.staticEntry(port)),
		}
		for _, a := range addrs {
			errs = append(errs, netlink.NeighSet(&netlink.Neigh{LinkIndex: k.Segment.bridge, State: netlink.NUD_PERMANENT, IP: a.IP, HardwareAddr: k.MAC}))
		}
		return errors.Join(errs...)
	}))
}

// StopAnswering undoes AnswerFromTable, and loses no frame. The link must not have been cut since.
func (k *Link) StopAnswering(ctx context.Context) error {
	_, err := k.Segment.fabric.Run(ctx, "ip", "link", "set", k.port.Name, "type", "bridge_slave", "proxy_arp_wifi", "off", "neigh_suppress", "off")
	return errors.Join(err, k.onPort(func(port netlink.Link) error {
		entries, err := netlink.NeighList(k.Segment.bridge, netlink.FAMILY_ALL)
		for _, entry := range entries {
			if slices.Equal(entry.HardwareAddr, k.MAC) {
				err = errors.Join(err, netlink.NeighDel(&entry))
			}
		}
		return errors.Join(err, netlink.NeighDel(k.staticEntry(port)))
	}))
}

// staticEntry keeps the link's MAC on its port while the host is silent.
func (k *Link) staticEntry(port netlink.Link) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: port.Attrs().Index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_MASTER, State: netlink.NUD_NOARP, HardwareAddr: k.MAC}
}

// Silence stops all frames at the host's end of the link. The switch port stays as it is.
func (k *Link) Silence(ctx context.Context) (*Filter, error) {
	return k.Host.filter(ctx, "netdev", "drop", fmt.Sprintf("ingress device %q", k.Name), fmt.Sprintf("egress device %q", k.Name))
}

// DropArriving makes the switch drop frames towards this link that fit an nftables match.
// An empty match leaves a host that can send but hears nothing.
func (k *Link) DropArriving(ctx context.Context, match string) (*Filter, error) {
	return k.Segment.fabric.filter(ctx, "netdev", match+" drop", fmt.Sprintf("egress device %q", k.port.Name))
}

// Degrade makes the switch lose a share of the link's frames, in both directions. It spares
// TCP, since the API server is on the same link.
func (k *Link) Degrade(ctx context.Context, percent int) (*Filter, error) {
	rules := fmt.Sprintf("meta l4proto != tcp %s drop; ether type != { ip, ip6 } %[1]s drop", Loss(percent))
	return k.Segment.fabric.filter(ctx, "netdev", rules, k.ingress(), fmt.Sprintf("egress device %q", k.port.Name))
}

// AnswerFromSecondMAC gives the link's ARP replies another MAC, as a balance-alb bond does. It returns that MAC.
func (k *Link) AnswerFromSecondMAC(ctx context.Context) (net.HardwareAddr, error) {
	second := slices.Clone(k.MAC)
	second[0] ^= 0x10
	_, out := k.Host.filter(ctx, "netdev", fmt.Sprintf("arp operation reply arp saddr ether %s arp saddr ether set %s ether saddr set %[2]s", k.MAC, second),
		fmt.Sprintf("egress device %q", k.Name))
	_, back := k.Segment.fabric.filter(ctx, "netdev", fmt.Sprintf("ether daddr %s ether daddr set %s", second, k.MAC), fmt.Sprintf("egress device %q", k.port.Name))
	return second, errors.Join(out, back)
}
