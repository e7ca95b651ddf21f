package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/object"
)

const (
	// A shard takes new records up to shardFill. Each write sends all of it to
	// every speaker, so it is kept small.
	shardFill = 128 << 10
	// A record that grows stays in its shard up to shardLimit, which is under
	// the API server's limit of 1 MiB.
	shardLimit = 960 << 10
)

// shardEdit is a shard, and the changes that it is about to get.
type shardEdit struct {
	*shard
	size int
	data map[string]*string // nil removes a key
}

func (e *shardEdit) put(key, text string) {
	e.size += len(key) + len(text) - e.sizes[key]
	e.data[key] = &text
}

func (e *shardEdit) remove(key string) {
	e.size -= e.sizes[key]
	e.data[key] = nil
}

// StoreWrites is the kube.Target.What of the writes to the store.
const StoreWrites = "last valid versions"

// storeDelay gathers the objects of one kubectl apply into one write.
const storeDelay = 20 * time.Millisecond

// Store queues the writes that bring the stored versions closer to records, and reports whether
// any are needed. Call it again when they show in an Update. It skips a record that is too
// large, and returns an error for it.
func (s *Source) Store(records map[config.Ref]*config.Version, outbox *kube.Outbox) (bool, error) {
	edits, errs := plan(s.shards.Values(), records)
	before := s.storing
	s.storing = nil
	for _, e := range edits {
		key := kube.Key{Namespace: s.namespace, Name: e.name}
		s.storing = append(s.storing, key)
		// These writes go before addresses, because a starting speaker may need them to announce.
		outbox.Put(kube.Write{
			Target: kube.Target{What: StoreWrites, Key: key}, Priority: kube.Urgent, Delay: storeDelay,
			SeenIn: s.shards, Change: kube.DigestOf(e.data), Version: e.version,
			Subject: &kube.Subject{APIVersion: "v1", Kind: "ConfigMap", Key: key},
			Send:    func(ctx context.Context) error { return s.write(ctx, e) },
		})
	}
	for _, key := range before {
		if !slices.Contains(s.storing, key) {
			outbox.Cancel(kube.Target{What: StoreWrites, Key: key})
		}
	}
	needed := len(edits) > 0
	if s.keepsPasswords {
		storing, err := s.storePasswords(records, outbox)
		needed, errs = needed || storing, append(errs, err)
	}
	return needed, errors.Join(errs...)
}

// plan returns the shards that must change for records to be stored.
func plan(shards iter.Seq[*shard], records map[config.Ref]*config.Version) (edits []*shardEdit, errs []error) {
	homes, byName := homes(shards), map[string]*shardEdit{}
	for sh := range shards {
		e := &shardEdit{shard: sh, data: map[string]*string{}}
		for _, size := range sh.sizes {
			e.size += size
		}
		// The old copy of a record that has moved goes once the new one is seen.
		for ref := range sh.records {
			if records[ref] == nil || homes[ref] != sh {
				e.remove(recordKey(ref))
			}
		}
		byName[sh.name] = e
	}

	var changed []config.Ref
	for ref, v := range records {
		if homes[ref] == nil || !homes[ref].records[ref].SameRecord(v) {
			changed = append(changed, ref)
		}
	}
	slices.SortFunc(changed, config.Ref.Compare)
	for _, ref := range changed {
		text, err := json.Marshal(records[ref].Record)
		if err == nil && len(text) > shardLimit-shardFill {
			err = errors.New("it is too large")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("cannot store %s: %w", ref, err))
			continue
		}
		key := recordKey(ref)
		if home := homes[ref]; home != nil && byName[home.name].size-home.sizes[key]+len(text) <= shardLimit {
			byName[home.name].put(key, string(text))
			continue
		}
		withRoom(byName).put(key, string(text))
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(e *shardEdit) bool { return len(e.data) == 0 }), errs
}

// withRoom returns the first shard that takes new records, which may be new itself.
func withRoom(byName map[string]*shardEdit) *shardEdit {
	for n := 0; ; n++ {
		name := shardPrefix + strconv.Itoa(n)
		if byName[name] == nil {
			byName[name] = &shardEdit{shard: &shard{name: name}, data: map[string]*string{}}
		}
		if byName[name].size < shardFill {
			return byName[name]
		}
	}
}

func (s *Source) write(ctx context.Context, e *shardEdit) error {
	if e.version != "" {
		return s.configMaps.Patch(ctx, e.name, kube.MergePatch(struct {
			Metadata object.PatchMeta   `json:"metadata"`
			Data     map[string]*string `json:"data"`
		}{object.PatchMeta{ResourceVersion: e.version}, e.data}))
	}
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: e.name, Labels: map[string]string{Label: storeFormat}}, Data: map[string]string{}}
	for key, text := range e.data {
		cm.Data[key] = *text
	}
	if err := s.configMaps.Create(ctx, cm); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// The Mirror does not see a shard that has lost its label, so all its records are being stored again.
	old, err := s.configMaps.Get(ctx, e.name)
	if err != nil || old.Labels[Label] == storeFormat {
		return err
	}
	metav1.SetMetaDataLabel(&old.ObjectMeta, Label, storeFormat)
	old.Data = cm.Data
	return s.configMaps.Update(ctx, old)
}
