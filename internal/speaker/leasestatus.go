package speaker

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/lease"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// recordFrom translates a status. One that makes no sense counts as none, and is written anew.
func recordFrom(s *v1alpha1.AddressLeaseStatus) lease.Record {
	xid, _ := strconv.ParseUint(s.Transaction, 16, 32) // It may be absent.
	r := lease.Record{
		State: s.State, Message: s.Message, Addr: ipv4From(s.Address), Server: ipv4From(s.Server), ServerMAC: macFrom(s.ServerMAC),
		Link: s.Link, XID: uint32(xid), Declines: int(s.Declines),
	}
	if s.AnsweredAt != nil {
		r.AnsweredAt = s.AnsweredAt.Time
	}
	if s.EndsAt != nil {
		if s.RenewAt == nil || s.RebindAt == nil {
			return lease.Record{}
		}
		r.RenewAt, r.RebindAt, r.EndsAt = s.RenewAt.Time, s.RebindAt.Time, s.EndsAt.Time
		// An older CRD drops the duration.
		seconds := cmp.Or(s.DurationSeconds, int64(r.EndsAt.Sub(r.AnsweredAt)/time.Second))
		r.Duration = time.Duration(min(max(seconds, 1), math.MaxUint32)) * time.Second
	}
	if r.State.HasAddress() && (!r.Addr.IsValid() || !r.Server.IsValid()) {
		return lease.Record{}
	}
	return r
}

func statusFrom(r *lease.Record, node string) v1alpha1.AddressLeaseStatus {
	s := v1alpha1.AddressLeaseStatus{
		State: r.State, Message: r.Message, Node: node, Link: r.Link, Declines: int32(r.Declines),
		RenewAt: optionalTime(r.RenewAt), RebindAt: optionalTime(r.RebindAt), EndsAt: optionalTime(r.EndsAt),
		DurationSeconds: int64(r.Duration / time.Second),
	}
	if r.Addr.IsValid() {
		s.Address, s.Server, s.ServerMAC = r.Addr.String(), r.Server.String(), r.ServerMAC.String()
		s.Transaction, s.AnsweredAt = fmt.Sprintf("%08x", r.XID), &metav1.MicroTime{Time: r.AnsweredAt}
	}
	return s
}

func optionalTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

// ipv4From returns the invalid address for any other text.
func ipv4From(text string) netip.Addr {
	if addr, _ := netip.ParseAddr(text); addr.Is4() {
		return addr
	}
	return netip.Addr{}
}

// macFrom returns the zero MAC for any other text.
func macFrom(text string) (mac neighbor.MAC) {
	if parsed, _ := net.ParseMAC(text); len(parsed) == len(mac) {
		return neighbor.MAC(parsed)
	}
	return mac
}
