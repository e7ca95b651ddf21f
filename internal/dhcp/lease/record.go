package lease

import (
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// Record is the status of an AddressLease as a plain value.
type Record struct {
	State        v1alpha1.LeaseState
	Message      string
	Addr, Server netip.Addr
	ServerMAC    neighbor.MAC
	Link         string
	// XID is the transaction that granted, refused or declined Addr. Nodes that overhear it note different times.
	XID uint32
	// AnsweredAt orders the transactions. It never goes back, whatever a node's clock says.
	AnsweredAt time.Time
	// The three are zero if the lease has no end.
	RenewAt, RebindAt, EndsAt time.Time
	// Duration is how long the server has granted it for. Unlike the times, that rests on no node's clock.
	Duration time.Duration
	// Declines counts the addresses that were declined since a lease was last renewed or refused.
	Declines int
}

// progress lists the states in the order in which they follow one transaction.
var progress = []v1alpha1.LeaseState{"", v1alpha1.LeaseSeeking, v1alpha1.LeaseBound, v1alpha1.LeaseOverdue, v1alpha1.LeaseEnded}

func (r *Record) sameTransaction(o *Record) bool { return r.XID == o.XID && r.Addr == o.Addr }

// supersedes reports whether r is newer evidence than o.
func (r *Record) supersedes(o *Record) bool {
	switch {
	case r.sameTransaction(o):
		return slices.Index(progress, r.State) > slices.Index(progress, o.State)
	case r.Addr.IsValid() != o.Addr.IsValid():
		return r.Addr.IsValid()
	case r.AnsweredAt.Equal(o.AnsweredAt):
		return r.XID > o.XID
	}
	return r.AnsweredAt.After(o.AnsweredAt)
}

// validAt reports whether the address is the client's at a time.
func (r *Record) validAt(t time.Time) bool {
	return r.State.HasAddress() && (r.EndsAt.IsZero() || t.Before(r.EndsAt))
}

// notAfter returns the Record with its times moved back if it is from the future. Its writer's clock
// is then ahead, and the lease would seem to last longer than it does.
func (r Record) notAfter(now time.Time) Record {
	if ahead := r.EndsAt.Sub(now.Add(r.Duration)); ahead > 0 {
		r.RenewAt, r.RebindAt, r.EndsAt = r.RenewAt.Add(-ahead), r.RebindAt.Add(-ahead), r.EndsAt.Add(-ahead)
	}
	return r
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }
