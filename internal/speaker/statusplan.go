package speaker

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/v1alpha1"
)

const (
	// releaseTime is how long a last holder that is alive may take to release an address, and to delete its status.
	releaseTime = 10 * time.Second
	// takeoverDelay is how long the last holder's status waits for this node's.
	// Deleting it first would show the Service as unannounced in between.
	takeoverDelay = 3 * time.Second
	// winMemory is how long after a partition has healed the API may take to show
	// that the other side had the Service.
	winMemory = 2 * time.Minute
)

// announcement is how this node announces a Service.
type announcement struct {
	uid     types.UID
	details []string
	// move brought it here, and win is the end of a time in which another node
	// announced it too. Either may be nil.
	move, win *v1alpha1.Move
	// awaited says that BGP routes wait for the report. It matters only before the first one.
	awaited bool
}

func (a *announcement) equal(b *announcement) bool {
	return a.uid == b.uid && a.move == b.move && a.win == b.win && slices.Equal(a.details, b.details)
}

// handedOver reports whether the last holder is alive and well, and so deletes its own object.
func (a *announcement) handedOver() bool {
	return a.move != nil && slices.Contains([]v1alpha1.MoveCause{v1alpha1.MoveDrained, v1alpha1.MoveRequested, v1alpha1.MovePreferred}, a.move.Cause)
}

// progress is how far the API has followed an announcement.
type progress struct {
	// fresh is true from its start until this node's object shows it.
	fresh bool
	// eventDue says that an Event is due when fresh ends.
	eventDue bool
	// displaced says that this node's object was deleted while it announced the Service.
	displaced bool
}

// action is what a step does to a status object.
type action int

const (
	// create makes this node's object, and fill gives it its first status.
	create action = iota
	fill
	// correct and withdraw update and delete what this node has reported.
	correct
	withdraw
	// evict deletes the last holder's object. The controller deletes any other that is left beside this node's.
	evict
)

// step is the next write to one object. None depends on the success of another.
type step struct {
	action action
	// object is nil for create and evict.
	object *status
	delay  time.Duration
	// move is the text of the move that a new object records.
	move string
	// deferrable says that it is a first report, which replaces none that this node knows of.
	deferrable bool
}

// situation is the input of the plan for one Service's objects of one kind.
type situation struct {
	// announcement is nil unless this node announces the Service.
	*announcement
	progress
	// own is this node's objects.
	own []*status
	// absent says that the kind has no CRD.
	absent bool
	now    time.Time
}

// plan returns the writes that are still needed and the progress to remember,
// and whether it is time for the Event which says that this node announces the Service.
func (s situation) plan() (steps []step, next progress, sendEvent bool) {
	var own *status
	for _, o := range s.own {
		if s.announcement != nil && own == nil {
			own = o
		} else {
			steps = append(steps, step{action: withdraw, object: o})
		}
	}
	if s.announcement == nil {
		return steps, progress{}, false
	}

	s.displaced = s.displaced || own == nil && !s.fresh
	move, shown := s.newMove(), false
	switch {
	case s.absent:
		shown = true
	case own == nil:
		steps = append(steps, step{action: create, move: move, deferrable: move == "" && !s.awaited})
	case move != "" && move != own.move:
		// The object is from an earlier time as holder, so its creation time is wrong.
		steps = append(steps, step{action: withdraw, object: own})
	case !own.written:
		steps = append(steps, step{action: fill, object: own})
	case !slices.Equal(own.details, s.details):
		steps = append(steps, step{action: correct, object: own})
	default:
		shown = true
	}
	if delay, due := s.eviction(shown); due {
		steps = append(steps, step{action: evict, delay: delay})
	}

	// An object that was there already means a restart, which needs no Event.
	s.eventDue = s.eventDue || s.fresh && (own == nil || !own.written)
	if shown {
		return steps, progress{displaced: s.displaced && move == ""}, s.eventDue
	}
	return steps, s.progress, false
}

// newMove returns the move that this node's object should record, if it is to record a
// new one. A win counts only if the other holder reached the API. A node that was
// merely cut off claims everything, and that must not cost a write for each Service.
func (s situation) newMove() string {
	switch {
	case s.fresh && s.move != nil:
		return s.move.String()
	case s.displaced && s.win != nil && s.now.Sub(s.win.Time) < winMemory:
		return s.win.String()
	}
	return ""
}

// eviction reports whether to delete the last holder's object, and how long to wait first.
func (s situation) eviction(shown bool) (delay time.Duration, due bool) {
	switch {
	case !s.fresh || s.move == nil || s.absent:
		return 0, false
	case s.handedOver():
		return releaseTime, !shown
	case !shown:
		return takeoverDelay, true
	}
	return 0, true
}
