// Package providers is the interface that a provider of load balancers implements. Packages aws and pool do.
package providers

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"strings"

	"berthlb.io/berth/internal/provider/balancer"
)

// Provider manages the balancers of one LoadBalancerProvider. Calls for different owners may run
// at the same time. Calls for one owner never do.
//
// The process may end between any two requests, and it stores no state for a Provider. A Provider
// therefore derives names from the owner, looks before it creates, and marks a resource as the owner's
// in the request that creates it. The owner is shown each error, so one cause must give one text.
type Provider interface {
	// Ensure takes the balancer as close to the Request as it can without waiting. It adds
	// backends before it removes any, and then only if Request.MayRemove. It should refuse before
	// it changes anything: after a refusal or repeated errors, it is called with what was in force.
	Ensure(context.Context, *balancer.Request) (balancer.Result, error)
	// Delete removes all that Ensure may have made, and succeeds if there is nothing. It never
	// deletes a balancer that is adopted, or not marked as the owner's.
	Delete(context.Context, balancer.Identity) error
}

// Shared is a Provider whose balancers can be reached from several clusters, and so from several
// copies of an owner. Ensure and Delete are called only for the copy that the Holders name as owner.
type Shared interface {
	// Holders returns those of a balancer. It finds none if there is no balancer that the Identity could own.
	Holders(context.Context, balancer.Identity) (h balancer.Holders, found bool, err error)
	// SetHolders stores them with the balancer.
	SetHolders(context.Context, balancer.Identity, balancer.Holders) error
}

// Keeper is a Provider whose balancers would go with their owners unless it acts.
type Keeper interface {
	// Keep makes a balancer outlast its owner, unless that has been moved. It succeeds if there is none.
	Keep(context.Context, balancer.Identity) error
}

// FollowingError is an error of Ensure despite which the balancer follows the Request's backends.
// The Result has their states, and the earlier settings are not restored.
type FollowingError struct{ error }

// Following returns a FollowingError, or nil for nil.
func Following(err error) error {
	if err == nil {
		return nil
	}
	return &FollowingError{err}
}

func (e *FollowingError) Unwrap() error { return e.error }

// ErrUnsettled says that a call has learned nothing about the balancer, as while a write is under
// way. The owner's status stays as it is, and the call is made again.
var ErrUnsettled = errors.New("the outcome is not known yet")

// UnsettledError is ErrUnsettled with a cause for the log, such as a failed read from the API server.
type UnsettledError struct{ cause error }

// Unsettled returns an UnsettledError.
func Unsettled(cause error) error { return &UnsettledError{cause} }

func (e *UnsettledError) Error() string { return fmt.Sprintf("%v: %v", ErrUnsettled, e.cause) }
func (e *UnsettledError) Unwrap() error { return ErrUnsettled }

// Digest returns 12 letters and digits that stand for some names. At 60 bits, no tenant can
// choose a name whose digest is another's.
func Digest(names ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(names, "/")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:12])
}
