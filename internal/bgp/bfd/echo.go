package bfd

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/mdlayher/packet"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/bgp/sockopt"
	"berthlb.io/berth/internal/datagram"
)

// routerRefresh is how long the router's MAC is used before it is looked up again.
const routerRefresh = time.Second

// echoer sends packets to this node's own address by way of the router (RFC 5881,
// section 4). The kernel would neither send such a packet out nor take it back in,
// so both go through a packet socket.
type echoer struct {
	conn   *packet.Conn
	packet []byte
	router atomic.Pointer[packet.Addr]
}

func (s *Session) openEcho() (*echoer, error) {
	link, err := net.InterfaceByName(s.path.Link)
	if err != nil {
		return nil, fmt.Errorf("no BFD echoes: %w", err)
	}
	// RFC 5880, section 5, leaves the payload to the sender. A random one cannot be forged from off the link.
	payload := make([]byte, 16)
	rand.Read(payload)
	e := &echoer{packet: echoPacket(s.path.Local, payload)}
	protocol, family, header := unix.ETH_P_IPV6, netlink.FAMILY_V6, datagram.IPv6Len
	if s.path.Local.Is4() {
		protocol, family, header = unix.ETH_P_IP, netlink.FAMILY_V4, datagram.IPv4Len
	}
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: uint32(header + datagram.UDPLen), Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: binary.BigEndian.Uint32(payload), SkipTrue: 1},
		bpf.RetConstant{Val: uint32(len(e.packet))},
		bpf.RetConstant{},
	})
	if err == nil {
		e.conn, err = packet.Listen(link, packet.Datagram, protocol, &packet.Config{Filter: filter})
	}
	if err == nil {
		if err = s.endpoint.attach(s, echoPort); err != nil {
			e.conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("no BFD echoes: %w", err)
	}
	s.running.Go(func() {
		for e.findRouter(link.Index, family, s.path.Peer); e.read(payload, s.echoReturned); {
			e.findRouter(link.Index, family, s.path.Peer)
		}
	})
	return e, nil
}

func (s *Session) closeEcho(e *echoer) {
	s.endpoint.detach(s, echoPort)
	e.conn.Close()
}

func (s *Session) echoReturned() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.EchoIn++
	s.machine.echoReturned()
}

func (e *echoer) findRouter(link, family int, router netip.Addr) {
	neighbors, _ := netlink.NeighList(link, family)
	for _, n := range neighbors {
		if n.IP.Equal(router.AsSlice()) && len(n.HardwareAddr) > 0 {
			e.router.Store(&packet.Addr{HardwareAddr: n.HardwareAddr})
		}
	}
}

// read reports echoes until they pause. It returns false once the socket is closed.
func (e *echoer) read(payload []byte, returned func()) bool {
	for buf := make([]byte, len(e.packet)); ; {
		if e.conn.SetReadDeadline(time.Now().Add(routerRefresh)) != nil {
			return false
		}
		n, _, err := e.conn.ReadFrom(buf)
		if err != nil {
			return true
		}
		if bytes.HasSuffix(buf[:n], payload) {
			returned()
		}
	}
}

func (e *echoer) send() error {
	router := e.router.Load()
	if router == nil {
		return errors.New("the router's MAC is not known")
	}
	_ = e.conn.SetWriteDeadline(time.Now().Add(adminDownGap))
	_, err := e.conn.WriteTo(e.packet, router)
	return err
}

// forwards reports whether the kernel would send the router's echoes back to it.
func forwards(path Path) bool {
	file := "/proc/sys/net/ipv6/conf/all/forwarding"
	if path.Peer.Is4() {
		file = filepath.Join("/proc/sys/net/ipv4/conf", path.Link, "forwarding")
	}
	value, _ := os.ReadFile(file)
	return bytes.HasPrefix(value, []byte("1"))
}

// echoPacket returns an IP packet from an address to itself.
func echoPacket(own netip.Addr, payload []byte) []byte {
	from, to := netip.AddrPortFrom(own, firstSourcePort), netip.AddrPortFrom(own, echoPort)
	return datagram.Header{From: from, To: to, TrafficClass: sockopt.NetworkControl, TTL: maxTTL}.Wrap(payload)
}
