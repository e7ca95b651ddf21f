package kube

import (
	"context"
	"encoding/json"
	"reflect"
	"time"
)

// Target is what a Write changes. Writes with the same What and namespace share a
// lane, so the namespace should be that of the tenant whom the Write serves.
type Target struct {
	// What names the kind of write in logs, Events and metrics, such as "Service status".
	What string
	Key
}

// Priority orders the Writes that are due.
type Priority int

// The priorities, lowest first.
const (
	// lowest waits for a lull. It is for Events that bring no bad news.
	lowest Priority = iota - 2
	// Low waits until nothing else is being written.
	Low
	Normal
	// High goes before the Normal Writes of its own lane.
	High
	// Urgent goes before all others.
	Urgent
)

// Write is one change to an object.
type Write struct {
	Target
	Priority Priority
	// Delay is how long to wait first. A Write that replaces one that has not been
	// tried is sent no later than that one would have been.
	Delay time.Duration
	// Send makes the request. It may be called again after it has succeeded.
	Send func(context.Context) error

	// SeenIn is the Mirror that will show the result. The Write then stays pending, and is
	// sent again from time to time, until the caller has seen it hold and calls Cancel.
	// Without a Mirror, the Write is done once it has succeeded or lost a race.
	SeenIn Follower
	// Change identifies what the Write alters, and Version the state of the object that it starts from.
	// A Write with the same pair is not sent again. A Change that must be made again and again means
	// a fight with another writer. The zero Change equals no other.
	Change  Digest
	Version string

	// Subject, if set, is told in an Event when the Write keeps failing or being undone.
	Subject *Subject
	// Rivals names those who may be undoing it. See object.OtherManagers.
	Rivals string

	// tries, if set, is how many failures it takes for the Write to be dropped.
	tries int
}

// Sending returns the Send of a Write that passes obj to a method such as Resource.Create.
func Sending[T Object](send func(context.Context, T) error, obj T) func(context.Context) error {
	return func(ctx context.Context) error { return send(ctx, obj) }
}

// ChangeOf returns the Change of a Write that turns have into want. It covers only the fields that
// differ, so it stays the same while another writer edits the rest. Have may be nil.
func ChangeOf[T Object](have, want T) Digest {
	return DigestOf([]any{want.GetUID(), difference(treeOf(have), treeOf(want))})
}

func treeOf(obj Object) (tree any) {
	_ = json.Unmarshal(mustJSON(obj), &tree) // It has just been encoded.
	dropTransitionTimes(tree)
	return tree
}

// dropTransitionTimes removes what is new each time that the same condition is put back.
func dropTransitionTimes(tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		delete(tree, "lastTransitionTime")
		for _, field := range tree {
			dropTransitionTimes(field)
		}
	case []any:
		for _, item := range tree {
			dropTransitionTimes(item)
		}
	}
}

// difference returns a JSON merge patch (RFC 7386).
func difference(have, want any) any {
	from, _ := have.(map[string]any)
	to, isObject := want.(map[string]any)
	if !isObject {
		return want
	}
	patch := map[string]any{}
	for name := range from {
		if _, kept := to[name]; !kept {
			patch[name] = nil
		}
	}
	for name, field := range to {
		if !reflect.DeepEqual(from[name], field) {
			patch[name] = difference(from[name], field)
		}
	}
	return patch
}
