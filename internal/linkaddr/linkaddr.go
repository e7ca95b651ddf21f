// Package linkaddr reads the addresses of one link. The netlink library can only fetch
// those of all links, and a node may have thousands of links for its Pods.
package linkaddr

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	attributes "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Of returns the addresses of the link with an index, with IPNet, LinkIndex and the
// lowest eight bits of Flags set. A link that does not exist has none.
func Of(index int) ([]netlink.Addr, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("opening netlink: %w", err)
	}
	defer socket.Close()
	// This makes the kernel heed the index. Before Linux 4.20 it fails, and the kernel sends all addresses.
	_ = unix.SetsockoptInt(socket.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	request, filter := nl.NewNetlinkRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP), nl.NewIfAddrmsg(unix.AF_UNSPEC)
	filter.Index, request.Sockets = uint32(index), map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
	request.AddData(filter)
	messages, err := Consistently(func() ([][]byte, error) { return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWADDR) })
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return nil, fmt.Errorf("listing the addresses of link %d: %w", index, err)
	}
	var addrs []netlink.Addr
	for _, m := range messages {
		if a, ok := parse(m); ok && a.LinkIndex == index {
			addrs = append(addrs, a)
		}
	}
	return addrs, nil
}

func parse(message []byte) (netlink.Addr, bool) {
	if len(message) < unix.SizeofIfAddrmsg {
		return netlink.Addr{}, false
	}
	header := nl.DeserializeIfAddrmsg(message)
	decoder, err := attributes.NewAttributeDecoder(message[header.Len():])
	if err != nil {
		return netlink.Addr{}, false
	}
	var ip net.IP
	bits := int(header.Prefixlen)
	for decoder.Next() {
		if decoder.Type() != unix.IFA_ADDRESS && decoder.Type() != unix.IFA_LOCAL {
			continue
		}
		// If the two differ, IFA_ADDRESS and the prefix length are those of the link's other end.
		if ip != nil && !ip.Equal(decoder.Bytes()) {
			bits = 8 * len(ip)
		}
		if ip == nil || decoder.Type() == unix.IFA_LOCAL {
			ip = decoder.Bytes()
		}
	}
	network := &net.IPNet{IP: ip, Mask: net.CIDRMask(bits, 8*len(ip))}
	return netlink.Addr{IPNet: network, LinkIndex: int(header.Index), Flags: int(header.Flags)}, network.Mask != nil
}

// Plain returns the address itself.
func Plain(a netlink.Addr) netip.Addr {
	addr, _ := netip.AddrFromSlice(a.IP)
	return addr.Unmap()
}

// Consistently repeats a dump that a change has interrupted, up to five times.
func Consistently[T any](dump func() ([]T, error)) (items []T, err error) {
	for range 5 {
		if items, err = dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}
