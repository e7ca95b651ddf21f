package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

const (
	// echoPace is the pause between a connection's round trips.
	echoPace = 50 * time.Millisecond
	// echoPatience is how long a round trip may take on a busy machine.
	echoPatience = 20 * time.Second
)

// ServeEcho sends back what it gets on a TCP port, in both families, until ctx ends.
func (h *Host) ServeEcho(ctx context.Context, port uint16) error {
	listener, err := h.Listen("tcp", fmt.Sprint(":", port))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return nil
}

// A Connection is an open TCP connection to an echo server. It stays in use, so that it is
// reset at once if it is routed to another host.
type Connection struct {
	Local, Remote netip.AddrPort

	conn  net.Conn
	trips atomic.Int64
	stop  context.CancelFunc
	done  chan struct{} // closed once err is set
	err   error
}

// Hold opens a connection from the host, within ctx. It then pauses for pace between round
// trips, and counts as broken if one takes longer than patience.
func (h *Host) Hold(ctx context.Context, to netip.AddrPort, pace, patience time.Duration) (*Connection, error) {
	conn, err := h.Dial(ctx, "tcp", to.String())
	if err != nil {
		return nil, err
	}
	c := &Connection{Local: netip.MustParseAddrPort(conn.LocalAddr().String()), Remote: to, conn: conn, done: make(chan struct{})}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(c.done)
		c.err = c.keepInUse(ctx, pace, patience)
	}()
	return c, nil
}

// keepInUse makes its last round trip after ctx has ended.
func (c *Connection) keepInUse(ctx context.Context, pace, patience time.Duration) error {
	defer c.conn.Close()
	for b := []byte{0}; ; time.Sleep(pace) {
		last := ctx.Err() != nil
		_ = c.conn.SetDeadline(time.Now().Add(patience))
		_, err := c.conn.Write(b)
		if err == nil {
			_, err = c.conn.Read(b)
		}
		if err != nil {
			return fmt.Errorf("at %s: %w", time.Now().UTC().Format("15:04:05.000"), err)
		}
		if c.trips.Add(1); last {
			return nil
		}
	}
}

// Trips counts the round trips that were completed.
func (c *Connection) Trips() int { return int(c.trips.Load()) }

// Err returns what has broken the connection, if anything has.
func (c *Connection) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Abandon ends the connection without a last round trip.
func (c *Connection) Abandon() { c.conn.Close() }

// Connections is connections that are judged together.
type Connections struct{ all []*Connection }

// Connect opens n connections from the host, to the addresses in turn. They last until ctx ends.
func (h *Host) Connect(ctx context.Context, n int, port uint16, addrs ...netip.Addr) (*Connections, error) {
	c := &Connections{}
	for i := range n {
		one, err := h.Hold(ctx, netip.AddrPortFrom(addrs[i%len(addrs)], port), echoPace, echoPatience)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		context.AfterFunc(ctx, one.stop)
		c.all = append(c.all, one)
	}
	return c, nil
}

// Close ends the connections. It returns an error if any has broken.
func (c *Connections) Close() error {
	for _, one := range c.all {
		one.stop()
	}
	var broken []error
	for _, one := range c.all {
		if <-one.done; one.err != nil {
			broken = append(broken, one.err)
		}
	}
	if len(broken) > 0 {
		return fmt.Errorf("%d of %d connections broke, the first %w", len(broken), len(c.all), broken[0])
	}
	return nil
}
