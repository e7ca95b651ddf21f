package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A machine is a host's own mounts and process table. They last as long as its
// init process, whose end takes every container along, as a power cut would.
type machine struct {
	script string
	init   *exec.Cmd

	mu     sync.Mutex // guards halted
	halted bool
}

// Boot gives the host mounts and a process table of its own, which all that is
// started on it from now on shares, and runs a shell script there. PowerOn
// boots it again, with no memory of connections or firewall rules.
func (h *Host) Boot(ctx context.Context, script string) error {
	h.machine.Store(nil)
	// A shell that waits for a child also reaps the orphans.
	m := &machine{script: script, init: exec.Command("sh", "-c", "while :; do sleep 3600; done")}
	m.init.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setpgid: true}
	if err := h.start(m.init); err != nil {
		return fmt.Errorf("booting %s: %w", h.Name, err)
	}
	h.machine.Store(m)
	_, err := h.RunInput(ctx, "mount -t proc proc /proc\n"+script, "sh", "-eu")
	return err
}

// reboot boots a host whose machine was halted.
func (h *Host) reboot() error {
	m := h.machine.Load()
	if m == nil || !m.isHalted() {
		return nil
	}
	if err := h.forgetConnections(); err != nil {
		return err
	}
	return h.Boot(context.Background(), "nft flush ruleset\n"+m.script)
}

func (h *Host) forgetConnections() error {
	if err := h.Do(func() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }); err != nil {
		return fmt.Errorf("flushing the connections of %s: %w", h.Name, err)
	}
	return nil
}

// Tracking is a rule set that turns connection tracking on before Berth does, as kube-proxy would.
const Tracking = "add table inet proxy; add chain inet proxy track { type filter hook prerouting priority 0; }; add rule inet proxy track ct state new counter"

// ResetNetfilter leaves a host that was never booted as a reboot would leave a node: it
// remembers no connection, and has no rules but Tracking.
func (h *Host) ResetNetfilter(ctx context.Context) error {
	_, err := h.Run(ctx, "nft", "flush ruleset; "+Tracking)
	return errors.Join(err, h.forgetConnections())
}

// enter moves the calling thread, and so its children, into the machine.
func (m *machine) enter() error {
	if m.isHalted() {
		return errors.New("the host has no power")
	}
	var namespaces []*os.File
	for _, kind := range []string{"uts", "pid", "mnt"} {
		// All are opened first, since /proc changes with the mounts.
		f, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", m.init.Process.Pid, kind))
		if err != nil {
			return err
		}
		defer f.Close()
		namespaces = append(namespaces, f)
	}
	for _, f := range namespaces {
		if err := unix.Setns(int(f.Fd()), 0); err != nil {
			return fmt.Errorf("entering %s: %w", f.Name(), err)
		}
	}
	return nil
}

func (m *machine) isHalted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.halted
}

func (m *machine) halt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.halted {
		m.halted = true
		_ = m.init.Process.Kill()
		_ = m.init.Wait() // It reports that signal, once all its processes are gone.
	}
}
