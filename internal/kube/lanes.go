package kube

import (
	"container/list"
	"time"
)

const (
	// laneLimit is how many Writes of one lane are in flight at most. It is enough to
	// keep an API server busy.
	laneLimit = 8
	// slowAfter is when a Write in flight stops counting towards the Outbox's own limit.
	// It is then waiting for something else than the server's CPU, such as a webhook.
	slowAfter = 500 * time.Millisecond
	// hardLimit bounds all Writes in flight, slow ones included. Retries, and lanes that
	// have a slow Write, may use only half of it.
	hardLimit = 96
	// lull is how long nothing else must have been sent before the class idle is served. That leaves the
	// server to other programs' part of the same work. After idlePatience, a job does not wait for one.
	lull, idlePatience = 300 * time.Millisecond, 2 * time.Minute
)

// class ranks the jobs that are due. The first class is served first.
type class int

const (
	urgent class = iota
	fresh
	retried
	background
	idle
	classes
)

// longestWait is how long a class waits at most to send one Write. Every speaker has the
// last two classes, so their turns add up to a noticeable share of a burst.
var longestWait = [classes]time.Duration{retried: 250 * time.Millisecond, background: time.Second, idle: time.Second}

// lane is the jobs of one kind for one namespace. A webhook or a quota usually blocks
// a whole lane, and no other.
type lane struct {
	// due holds *job. The jobs of priority High are in ahead, and count as fresh.
	due   [classes]list.List
	ahead list.List
	// turn is its place in each ring that it is in.
	turn [classes]*list.Element

	jobs     int
	loggedAt time.Time
}

func (l *lane) first(c class) *list.Element {
	if c == fresh && l.ahead.Len() > 0 {
		return l.ahead.Front()
	}
	return l.due[c].Front()
}

// scheduler chooses the next job to send. Within a class, the lanes take turns.
type scheduler struct {
	rings    [classes]list.List // of *lane
	servedAt [classes]time.Time
	// inFlight is the jobs in flight, with when they were sent.
	inFlight map[*job]time.Time
	// deferred is the time until which the background waits as if there were other work.
	deferred time.Time
	// busyAt is when the last job that is not idle was sent.
	busyAt time.Time
}

func (j *job) queue() *list.List {
	if j.class == fresh && j.write.Priority == High {
		return &j.lane.ahead
	}
	return &j.lane.due[j.class]
}

// add makes a job due.
func (s *scheduler) add(j *job, now time.Time) {
	switch {
	case j.write.Priority == lowest:
		j.class = idle
	case j.write.Priority == Low:
		j.class = background
	case j.progress != untried:
		j.class = retried
	case j.write.Priority == Urgent:
		j.class = urgent
	default:
		j.class = fresh
	}
	j.place = j.queue().PushBack(j)
	ring := &s.rings[j.class]
	if ring.Len() == 0 {
		s.servedAt[j.class] = now
	}
	if j.lane.turn[j.class] == nil {
		j.lane.turn[j.class] = ring.PushBack(j.lane)
	}
}

func (s *scheduler) remove(j *job) {
	j.queue().Remove(j.place)
	j.place = nil
	if l := j.lane; l.first(j.class) == nil {
		s.rings[j.class].Remove(l.turn[j.class])
		l.turn[j.class] = nil
	}
}

func (s *scheduler) waiting() bool {
	for c := range classes {
		if s.rings[c].Len() > 0 {
			return true
		}
	}
	return false
}

// take returns the job to send now and counts it as in flight, or returns nil.
func (s *scheduler) take(atOnce int, now time.Time) *job {
	quick, quiet := 0, !now.Before(s.deferred)
	for j, sent := range s.inFlight {
		if now.Sub(sent) < slowAfter {
			quick++
			quiet = quiet && j.class >= background
		}
	}
	if quick >= atOnce || len(s.inFlight) >= hardLimit {
		return nil
	}
	for c := retried; c < classes; c++ {
		if now.Sub(s.servedAt[c]) >= longestWait[c] {
			if j := s.takeFrom(c, now); j != nil {
				return j
			}
		}
	}
	for c := range classes {
		if c >= background && !quiet || c == idle && !s.mayIdle(now) {
			break
		}
		if j := s.takeFrom(c, now); j != nil {
			return j
		}
	}
	return nil
}

// mayIdle reports whether there is a lull, or the next idle job has waited too long for one.
func (s *scheduler) mayIdle(now time.Time) bool {
	turn := s.rings[idle].Front()
	if turn == nil || now.Sub(s.busyAt) >= lull {
		return true
	}
	l, _ := turn.Value.(*lane)
	j, _ := l.first(idle).Value.(*job)
	return now.Sub(j.at) >= idlePatience
}

func (s *scheduler) takeFrom(c class, now time.Time) *job {
	crowded := len(s.inFlight) >= hardLimit/2
	if crowded && c == retried {
		return nil
	}
	for turn := s.rings[c].Front(); turn != nil; turn = turn.Next() {
		l, _ := turn.Value.(*lane)
		if inFlight, slow := s.load(l, now); inFlight >= laneLimit || slow && crowded {
			continue
		}
		j, _ := l.first(c).Value.(*job)
		s.rings[c].MoveToBack(turn)
		s.remove(j)
		s.inFlight[j], s.servedAt[c] = now, now
		if c != idle {
			s.busyAt = now
		}
		return j
	}
	return nil
}

func (s *scheduler) load(l *lane, now time.Time) (inFlight int, slow bool) {
	for j, sent := range s.inFlight {
		if j.lane == l {
			inFlight++
			slow = slow || now.Sub(sent) >= slowAfter
		}
	}
	return inFlight, slow
}
