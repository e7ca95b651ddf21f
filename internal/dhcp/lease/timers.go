package lease

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"berthlb.io/berth/internal/dhcp/wire"
	"berthlb.io/berth/internal/layer2/neighbor"
)

const (
	// turnGap is the time between two nodes' turns. It is enough for a busy node to send, or to store a Record.
	turnGap = time.Second
	// orderedTurns is how many nodes have a turn to themselves. The others are spread over as long again.
	orderedTurns = 5
	// LastTurn is later than any other. It suits a node that may not ask.
	LastTurn = 2 * orderedTurns * turnGap
	// releaseTurns is how many nodes send a release, besides the one that asked last. It is unanswered, and unicast if the server's
	// hardware address is known, so none can tell that another has.
	releaseTurns = 3
	// releaseMemory is how long a node remembers a release at least. It is longer than a watch lags.
	releaseMemory = 10 * time.Minute

	// The pause after a broadcast doubles from firstRetry to lastRetry. These are half of those in RFC 2131,
	// section 4.1, so that a router that starts later than the cluster is soon found.
	firstRetry, lastRetry = 2 * time.Second, 32 * time.Second
	// maxJitter keeps the leases of a cluster from retrying in step.
	maxJitter = 250 * time.Millisecond
	// silentTries is how many broadcasts must go unanswered before that is reported. One may be lost.
	silentTries = 2
	// otherLinksAfter leaves the likeliest link two tries.
	otherLinksAfter = 3 * firstRetry
	// offerWindow is how long an offer waits for one of the wanted address.
	offerWindow = 500 * time.Millisecond
	// offerTries is how often an offer is requested.
	offerTries = 3

	// minRenew bounds the writes that a server's T1 can cause.
	minRenew = 3 * time.Second
	// verifyAfter, counted from T1, leaves the holder two tries.
	verifyAfter = 2 * firstRetry
	// overdueAfter, counted from T1, leaves two broadcasts after those.
	overdueAfter = verifyAfter + silentTries*firstRetry
	// minRenewRetry is the least pause between the holder's later tries (RFC 2131, section 4.4.5).
	minRenewRetry = time.Minute

	// expiryGrace is how long the end of a lease goes unpublished. Another node may know of a renewal, and a
	// cluster that was switched off usually gets its address back.
	expiryGrace = 10 * time.Second
	// The pause after a decline starts at that of RFC 2131, section 3.1, and doubles with each further one.
	firstDeclinePause, lastDeclinePause = 10 * time.Second, 320 * time.Second
)

// Turn returns how long a node lets others go first. Nodes are all that may ask, and are likely to be running.
func Turn(mac neighbor.MAC, node string, nodes []string) time.Duration {
	hash := func(name string) uint64 {
		sum := sha256.Sum256(append(mac[:], name...))
		return binary.BigEndian.Uint64(sum[:])
	}
	own, rank, listed := hash(node), 0, false
	for _, other := range nodes {
		if listed = listed || other == node; hash(other) < own {
			rank++
		}
	}
	if !listed {
		rank = len(nodes)
	}
	if rank < orderedTurns {
		return time.Duration(rank) * turnGap
	}
	return orderedTurns*turnGap + time.Duration(own%uint64(orderedTurns*turnGap))
}

// doubled returns the nth of a series of pauses, counted from 1.
func doubled(first, last time.Duration, n int) time.Duration {
	return min(first<<min(max(n-1, 0), 16), last)
}

// retryAfter returns the pause after a broadcast. Its jitter follows from the transaction, so that all nodes agree on it.
func retryAfter(tries int, xid uint32) time.Duration {
	return doubled(firstRetry, lastRetry, tries) + time.Duration(xid)%maxJitter
}

// times returns T1, T2 and the end of a lease that was requested at a time, or zero times if it has no end.
// The defaults of RFC 2131, section 4.4.5, replace values that are out of order.
func times(requestedAt time.Time, ack wire.Message) (renewAt, rebindAt, endsAt time.Time) {
	if ack.Lease == wire.Forever {
		return renewAt, rebindAt, endsAt
	}
	renew, rebind := ack.Renew, ack.Rebind
	if rebind <= minRenew || rebind >= ack.Lease {
		rebind = ack.Lease / 8 * 7
	}
	if renew == 0 || renew >= rebind {
		renew = min(ack.Lease/2, rebind/7*4)
	}
	return requestedAt.Add(max(renew, minRenew)), requestedAt.Add(rebind), requestedAt.Add(ack.Lease)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
