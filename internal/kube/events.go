package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/internal/kube/object"
)

const (
	// Once maxJobs are waiting, a namespace may have only minEvents of each type. Further Events are
	// dropped: conditions carry the same facts.
	maxJobs, minEvents = 24_576, 64
	// eventTries is how often the server may answer an Event with an error.
	eventTries = 3
	// maxEventMessage is the limit that the events.k8s.io API sets on a note.
	maxEventMessage = 1024
)

// Subject is the object that an Event is about.
type Subject = object.Subject

// ServiceSubject returns the Subject for a Service.
func ServiceSubject(key Key, uid types.UID) Subject {
	return Subject{APIVersion: "v1", Kind: "Service", Key: key, UID: uid}
}

type event struct {
	subject Subject
	// version is the subject's resource version, if the Event holds only for that one.
	version                    string
	eventType, reason, message string
}

// Normal queues an Event of type Normal. Unlike client-go, it neither merges nor rate-limits
// Events, because callers record a fact only when it changes.
func (o *Outbox) Normal(s Subject, reason, message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.record(event{s, "", corev1.EventTypeNormal, reason, message})
}

// Warning is Normal for an Event of type Warning.
func (o *Outbox) Warning(s Subject, reason, message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.record(event{s, "", corev1.EventTypeWarning, reason, message})
}

// record names the Event once, so that a retry after a lost response creates no duplicate.
func (o *Outbox) record(e event) {
	o.lastEvent = max(o.lastEvent+1, time.Now().UnixNano())
	s, nanoseconds := e.subject, o.lastEvent
	name := fmt.Sprintf("%s.%x", strings.TrimRight(s.Name[:min(len(s.Name), 200)], ".-"), nanoseconds)
	target := Target{e.eventType + " Event", Key{Namespace: cmp.Or(s.Namespace, metav1.NamespaceDefault), Name: name}}
	if l := o.lanes[laneOf(target)]; len(o.jobs) >= maxJobs && l != nil && l.jobs >= minEvents {
		return
	}
	key, priority := target.Key, Low
	if e.eventType == corev1.EventTypeNormal {
		priority = lowest
	}
	o.put(&Write{Target: target, Priority: priority, tries: eventTries, Send: func(ctx context.Context) error {
		return o.createEvent(ctx, key, e, metav1.NewTime(time.Unix(0, nanoseconds)))
	}})
}

func (o *Outbox) createEvent(ctx context.Context, key Key, e event, at metav1.Time) error {
	s := e.subject
	err := Events.In(o.client, key.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: s.APIVersion, Kind: s.Kind, Namespace: s.Namespace, Name: s.Name, UID: s.UID, ResourceVersion: e.version,
		},
		Type: e.eventType, Reason: e.reason, Message: object.Truncate(e.message, maxEventMessage),
		Source: o.source, ReportingController: o.source.Component, ReportingInstance: o.source.Host,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
