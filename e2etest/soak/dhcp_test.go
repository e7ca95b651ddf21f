//go:build soak

package soak

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// leasedBlock has the server's range.
var leasedBlock = netip.MustParsePrefix("198.19.128.0/17")

// startDHCP starts a server whose leases outlast any absence of its own, and are renewed often. Its range is
// so wide that an address which is released, and then restored from a snapshot, has gone to nobody else.
func (w *world) startDHCP() {
	args := append(lab.DHCPTimes(5*time.Second, 20*time.Minute), "--dhcp-authoritative", "--dhcp-range=198.19.128.1,198.19.255.200,30m")
	var err error
	w.dhcp, err = w.AddHost("dhcp").StartDnsmasq(w.T.Context(), args...)
	w.Must(err)
}

// stopDHCP keeps the server away for up to five rounds, and so through other faults.
func (w *world) stopDHCP() fault {
	if w.dhcpAway == 0 {
		w.dhcpAway = 1 + w.IntN(5)
		w.did("DHCP server away", "for %d rounds", w.dhcpAway)
		w.Stop(w.dhcp.Process)
		w.losingReleases = true
	}
	return fault{churning | checking, func() {}}
}

// tendDHCP ends a round of the server's absence.
func (w *world) tendDHCP() {
	if w.dhcpAway == 0 {
		return
	}
	if w.dhcpAway--; w.dhcpAway == 0 {
		w.note("the DHCP server returns")
		w.Must(w.dhcp.Start(w.T.Context()))
	}
}

// checkLeases requires, of a server that is there, that each leased address is bound in its
// books and in Berth's, to one hardware address. Any other lease must go from both.
func (w *world) checkLeases() error {
	if w.dhcpAway > 0 {
		return nil
	}
	want := map[string]netip.Addr{}
	for name, s := range w.services {
		if s.pool == leased {
			want[name] = s.addrs[0]
		}
	}
	leases, err := labtest.List[v1alpha1.AddressLease](w.Lab, "berthlb.io", "v1alpha1", "addressleases")
	granted, fileErr := w.dhcp.Leases()
	if err := errors.Join(err, fileErr); err != nil {
		return err
	}
	for name, addr := range want {
		i := slices.IndexFunc(leases, func(l v1alpha1.AddressLease) bool { return l.Spec.Owner == name })
		if i < 0 {
			return fmt.Errorf("%s has %s, and no AddressLease", name, addr)
		}
		if l := leases[i]; l.Status.State != v1alpha1.LeaseBound || granted[l.Spec.HardwareAddress].Addr != addr {
			return fmt.Errorf("%s has %s, its AddressLease says %+v, and the server %+v", name, addr, l.Status, granted[l.Spec.HardwareAddress])
		}
	}
	for _, l := range leases {
		if _, needed := want[l.Spec.Owner]; !needed && !w.mayLinger(l) {
			return fmt.Errorf("the AddressLease of %s has outlived it", l.Spec.Owner)
		}
	}
	return w.checkReleased(leases, granted)
}

// releasers is how many speakers send the release of a lease. Each sends it once, since no server answers one.
const releasers = 3

// checkReleased requires that each of the server's leases has an AddressLease, unless a fault has cost it its release.
func (w *world) checkReleased(leases []v1alpha1.AddressLease, granted map[string]lab.DHCPLease) error {
	var errs []error
	for mac, lease := range granted {
		switch {
		case slices.ContainsFunc(leases, func(l v1alpha1.AddressLease) bool { return l.Spec.HardwareAddress == mac }):
			// A restore of etcd can bring a lease back, which is then due another release.
			delete(w.unreleased, mac)
		case w.losingReleases:
			w.unreleased[mac] = true
		case !w.unreleased[mac]:
			errs = append(errs, fmt.Errorf("the server's lease of %s to %s (%s) has no AddressLease, and has not been released", lease.Addr, mac, lease.HostName))
		}
	}
	return errors.Join(errs...)
}

// unclaimedLife is the age up to which a leader keeps an AddressLease whose Service it has never seen.
const unclaimedLife = 5 * time.Minute

// mayLinger reports whether a lease's Service may have gone between two terms of leadership.
// After a restore of etcd, the new term may begin as late as in the next round.
func (w *world) mayLinger(l v1alpha1.AddressLease) bool {
	round, known := w.leaseEnded[l.Spec.Owner]
	return known && (w.shaken[round] || w.shaken[round-1]) && time.Since(l.CreationTimestamp.Time) < unclaimedLife
}
