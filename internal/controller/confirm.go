package controller

import (
	"cmp"
	"slices"
	"time"

	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/service"
)

// probation is ample for a speaker to ask for an address on the link, and to report an answer.
const probation = 10 * time.Second

// confirmer tells the allocator which tentative addresses work.
//
// A ServiceL2Status names no address. So it is no proof for one that the Service got later, or
// got beside an address that it keeps. Such an address must seem to work for a whole probation.
// Any other is confirmed at once, which saves a write. Its probation follows, because a speaker
// gives a new address back to a host that answers late.
type confirmer struct {
	*shared
	// doubted has the end of each probation. It is zero until the address seems to work.
	doubted map[kube.Key]time.Time
}

// confirm follows a new Verdict on a Service.
func (c *confirmer) confirm(svc *service.Service, verdict status.Verdict, working status.Families, now time.Time) {
	held, outcome := c.tracker.Holder(svc.Key) != nil, c.allocator.Outcome(svc.Key)
	end, doubted := c.doubted[svc.Key]
	if gained := iprange.Except(outcome.Addrs, svc.Addrs); len(gained) > 0 && (held || len(gained) < len(outcome.Addrs)) {
		end, doubted = time.Time{}, true
	}
	var waits, running bool
	for _, a := range outcome.Record.Assignments {
		switch {
		case !a.Tentative:
		case !working.Has(a.Addr) || held && !slices.Contains(svc.Addrs, a.Addr):
			waits = waits || held || doubted
		case held && doubted && (end.IsZero() || now.Before(end)):
			running = true
		// The record would need a write of its own. A leased address gets that, since its routes wait for it.
		case verdict == status.Unreported && a.Lease == "":
		case held && doubted:
			c.allocator.Confirm(svc.Key, a.Addr, 0)
		default:
			c.allocator.Confirm(svc.Key, a.Addr, probation)
		}
	}
	switch {
	case running:
		c.doubted[svc.Key] = cmp.Or(end, now.Add(probation))
	case waits:
		c.doubted[svc.Key] = time.Time{}
	default:
		delete(c.doubted, svc.Key)
	}
}

// due returns the Services whose probation is over.
func (c *confirmer) due(now time.Time) (keys []kube.Key) {
	for key, end := range c.doubted {
		if !end.IsZero() && !now.Before(end) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (c *confirmer) deadline() (next time.Time) {
	for _, end := range c.doubted {
		next = kube.Earliest(next, end)
	}
	return next
}
