package controller

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/config/installation"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube"
)

// syncPeriod is the least time between two periodic syncs.
const syncPeriod = time.Second

// periodicSync does the work that covers all pools, and so costs too much for every turn:
// it counts the addresses in use, and stores the lists of freed and of occupied addresses.
type periodicSync struct {
	*shared
	// These are the time, the model and the allocator's revision of the last run.
	lastRun  time.Time
	model    *config.Model
	revision allocator.Revision

	freed, occupied storedList
}

// storedList is a list of addresses in a ConfigMap of its own.
type storedList struct {
	what, configMap, key string
	// text is the list as it was last stored.
	text string
}

func newPeriodicSync(s *shared) periodicSync {
	return periodicSync{
		shared:   s,
		freed:    storedList{what: "freed addresses", configMap: installation.FreedConfigMap, key: installation.FreedKey},
		occupied: storedList{what: "occupied addresses", configMap: v1alpha1.OccupiedConfigMap, key: v1alpha1.OccupiedKey},
	}
}

func (p *periodicSync) allowed(now time.Time) bool { return now.Sub(p.lastRun) >= syncPeriod }

// deadline returns when the next run is due, or the zero time if nothing has changed.
func (p *periodicSync) deadline(model *config.Model) time.Time {
	if model == p.model && p.allocator.Revision() == p.revision {
		return time.Time{}
	}
	return p.lastRun.Add(syncPeriod)
}

// run returns the usage of each pool.
func (p *periodicSync) run(model *config.Model, now time.Time) map[string]allocator.Usage {
	revision := p.allocator.Revision()
	if revision.Freed != p.revision.Freed {
		p.store(&p.freed, allocator.FormatFreed(p.allocator.Freed()))
	}
	if revision.Occupied != p.revision.Occupied {
		p.store(&p.occupied, allocator.FormatOccupied(p.allocator.Occupied()))
	}
	p.lastRun, p.model, p.revision = now, model, revision
	usage := p.allocator.Usage()
	p.metrics.setUsage(usage, p.allocator.Shares(), p.allocator.Claimed())
	return usage
}

// load gives the allocator the lists that the last leader stored.
func (p *periodicSync) load(ctx context.Context) error {
	for _, list := range []*storedList{&p.freed, &p.occupied} {
		cm, err := kube.ConfigMaps.In(p.Client, p.Namespace).Get(ctx, list.configMap)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading ConfigMap %s: %w", list.configMap, err)
		}
		list.text = cm.Data[list.key]
	}
	p.allocator.SetFreed(allocator.ParseFreed(p.freed.text))
	p.allocator.SetOccupied(allocator.ParseOccupied(p.occupied.text))
	return nil
}

func (p *periodicSync) store(list *storedList, text string) {
	if text == list.text {
		return
	}
	list.text = text
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: list.configMap}, Data: map[string]string{list.key: text}}
	configMaps := kube.ConfigMaps.In(p.Client, p.Namespace)
	target := kube.Target{What: list.what, Key: kube.Key{Namespace: p.Namespace, Name: list.configMap}}
	p.outbox.Put(kube.Write{Target: target, Priority: kube.Low, Send: func(ctx context.Context) error {
		err := configMaps.Update(ctx, cm)
		if apierrors.IsNotFound(err) {
			err = configMaps.Create(ctx, cm)
		}
		return err
	}})
}
