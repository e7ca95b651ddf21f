package lab

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"
)

// lostWrites is how far a cluster runs ahead of its snapshot. A restored one does
// not reach those resource versions again within a test.
const lostWrites = 1000

// A Snapshot is a copy of etcd's data.
type Snapshot struct {
	plane *ControlPlane
	dir   string
}

// Snapshot copies etcd's data, and then advances the resource version as a busy cluster would.
func (c *ControlPlane) Snapshot(ctx context.Context) (_ *Snapshot, err error) {
	s := &Snapshot{plane: c, dir: c.file(fmt.Sprint("snapshot-", serial.Add(1)))}
	if err = c.Etcd.Freeze(); err == nil {
		err = c.await(ctx, c.Etcd.stalled)
	}
	if err == nil {
		err = os.CopyFS(s.dir, os.DirFS(c.file("etcd")))
	}
	err = errors.Join(err, c.Etcd.Thaw())
	for i := 0; i < lostWrites && err == nil; i++ {
		err = c.etcd(ctx, "put", etcdEntry{Key: []byte("/lab/filler")}, &struct{}{})
	}
	if err != nil {
		return nil, fmt.Errorf("taking a snapshot of etcd: %w", err)
	}
	return s, nil
}

// stalled returns an error until Freeze has reached every thread.
func (p *Process) stalled() error {
	threads, err := procfs.AllThreads(p.PID())
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && stat.State != "T" {
			return fmt.Errorf("a thread of %s is in state %s", p.Name, stat.State)
		}
	}
	return err
}

// Restore restarts etcd and the API server from the snapshot, which it uses up, and
// waits until they are ready. Resource versions go back with the data.
func (s *Snapshot) Restore(ctx context.Context) error {
	c := s.plane
	c.StopAPIServer()
	c.Etcd.Kill()
	// A starting API server refuses everybody until it has read the roles. That would make
	// a client list again by luck, so other hosts are let in only when it is ready. That goes for a relay's port too.
	closed, err := c.Host.filter(ctx, "inet", `iifname != "lo" meta l4proto tcp reject with tcp reset`, "input")
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(c.file("etcd")), os.Rename(s.dir, c.file("etcd")), os.Chmod(c.file("etcd"), 0o700)); err != nil {
		return err
	}
	if err := c.Etcd.Start(); err != nil {
		return err
	}
	if err := c.awaitEtcd(ctx); err != nil {
		return err
	}
	return errors.Join(c.StartAPIServer(ctx), closed.Remove(ctx))
}
