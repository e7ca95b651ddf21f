package v1alpha1

import (
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// AnnotationDrain on a Node, with any value, makes it give up every address and
// route that another node can take.
const AnnotationDrain = "berthlb.io/drain"

const (
	// LabelMoveRequests marks a ConfigMap in the installation namespace that asks
	// for moves.
	LabelMoveRequests = "berthlb.io/move-requests"
	// MoveRequestsKey is its key, with a line "ADDRESS FROM TO" for each move.
	MoveRequestsKey = "moves"
	// MoveRequestLifetime is how long after its creation such a ConfigMap counts:
	// enough for a speaker to restart, and too short to be forgotten.
	MoveRequestLifetime = 5 * time.Minute
)

// MoveRequest asks the node From to hand an address, and all that must stay with
// it, to the node To. It is spent once From has let the address go, for any reason.
//
// +kubebuilder:object:generate=false
type MoveRequest struct {
	Address  netip.Addr
	From, To string
}

// String returns the request's line, without the line break.
func (r MoveRequest) String() string { return fmt.Sprintf("%s %s %s", r.Address, r.From, r.To) }

// ParseMoveRequests returns the requests in a text. The error names the first
// line that is none; the others count all the same.
func ParseMoveRequests(text string) (requests []MoveRequest, err error) {
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		addr, invalid := netip.ParseAddr(fields[0])
		if invalid == nil && addr.Zone() == "" && len(fields) == 3 && isNodeName(fields[1]) && isNodeName(fields[2]) {
			requests = append(requests, MoveRequest{addr, fields[1], fields[2]})
		} else if err == nil {
			err = fmt.Errorf("line %d is not an address and two node names", i+1)
		}
	}
	return requests, err
}
