package kube_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/kubetest"
)

// scene is a Mirror of pools, which has listed the pool "old".
type scene struct {
	*testing.T
	api    *kubetest.Server
	conn   *kubetest.Client
	client *kube.Client
	mirror *kube.Mirror[string]
	fault  atomic.Pointer[func(kubetest.Request) kubetest.Fault]
	lists  atomic.Int32
}

func withScene(t *testing.T, story func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, api: kubetest.NewServer()}
		s.conn = s.api.Client("test")
		s.heal()
		s.conn.Fault = func(req kubetest.Request) kubetest.Fault { return (*s.fault.Load())(req) }
		var err error
		if s.client, err = kube.NewClient(s.conn.Config(), log.NewNopLogger(), prometheus.NewRegistry()); err != nil {
			t.Fatal(err)
		}
		s.create("old")
		s.mirror = kube.NewMirror(kube.IPAddressPools.In(s.client, ""), nil, func(p *v1beta1.IPAddressPool) *string {
			if p.Name == "old" {
				s.lists.Add(1)
			}
			return new(cmp.Or(p.Labels["name"], p.Name))
		})
		ctx, stop := context.WithCancel(t.Context())
		go s.mirror.Run(ctx)
		s.expect(time.Second, "old", true)
		story(s)
		stop()
		time.Sleep(time.Hour)
	})
}

func (s *scene) disturb(fault func(kubetest.Request) kubetest.Fault) { s.fault.Store(&fault) }

func (s *scene) always(f kubetest.Fault) {
	s.disturb(func(kubetest.Request) kubetest.Fault { return f })
}

func (s *scene) heal() { s.always(kubetest.Fault{}) }

func (s *scene) create(names ...string) {
	for _, name := range names {
		if err := kubetest.Create(s.api, &v1beta1.IPAddressPool{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *scene) expect(after time.Duration, want string, ready bool) {
	s.Helper()
	time.Sleep(after)
	s.mirror.Changes()
	var names []string
	for name := range s.mirror.Values() {
		names = append(names, *name)
	}
	slices.Sort(names)
	if got := strings.Join(names, " "); got != want || ready != (s.mirror.Err() == nil) {
		s.Fatalf("it has %q, with the error %v; want %q, ready: %t", got, s.mirror.Err(), want, ready)
	}
}

func TestASoundWatchIsNeverListedAgain(t *testing.T) {
	withScene(t, func(s *scene) {
		s.create("new")
		s.expect(time.Hour, "new old", true)
		if n := s.lists.Load(); n != 1 {
			s.Errorf("%d lists", n)
		}
	})
}

func TestAClosedMirrorAsksForNothingAndHasNoFault(t *testing.T) {
	withScene(t, func(s *scene) {
		s.always(kubetest.Fault{ProxyNotFound: true})
		s.conn.BreakWatches()
		s.expect(time.Minute, "old", false)
		s.mirror.Close()
		s.disturb(func(req kubetest.Request) (f kubetest.Fault) {
			s.Errorf("a request for %s", req.Resource)
			return f
		})
		time.Sleep(time.Hour)
		if err := s.mirror.Err(); err != nil || s.mirror.Len() > 0 {
			s.Errorf("it has %d values, and the error %v", s.mirror.Len(), err)
		}
	})
}

func TestOnlyDiscoveryShowsThatAKindIsGone(t *testing.T) {
	withScene(t, func(s *scene) {
		s.always(kubetest.Fault{ProxyNotFound: true})
		s.conn.BreakWatches()
		s.expect(time.Minute, "old", false)
		pools := kube.IPAddressPools.In(s.client, "default")
		if _, err := pools.Get(s.Context(), "old"); err == nil || apierrors.IsNotFound(err) || pools.Delete(s.Context(), "old", "") == nil {
			s.Errorf("a proxy's 404 is believed: %v", err)
		}
		s.disturb(func(req kubetest.Request) kubetest.Fault {
			return kubetest.Fault{ProxyNotFound: req.Resource == "ipaddresspools"}
		})
		s.expect(time.Minute, "old", false)

		s.heal()
		crd := s.api.Uninstall("ipaddresspools")
		s.expect(10*time.Second, "", true)
		if !s.mirror.Absent() {
			s.Error("the kind is not absent")
		}
		s.api.Install(crd)
		s.create("new")
		s.expect(5*time.Second, "new", true)
	})
}

func TestAKindWithoutACRDNeedsNoRights(t *testing.T) {
	withScene(t, func(s *scene) {
		s.disturb(func(req kubetest.Request) (f kubetest.Fault) {
			if req.Resource == "ipaddresspools" {
				f.Refuse = apierrors.NewForbidden(v1beta1.GroupVersion.WithResource(req.Resource).GroupResource(), "", errors.New("no role names it"))
			}
			return f
		})
		s.conn.BreakWatches()
		s.expect(time.Minute, "old", false)

		s.api.Uninstall("ipaddresspools")
		s.expect(time.Minute, "", true)
		if _, err := kube.IPAddressPools.In(s.client, "").Each(s.Context(), nil); !apierrors.IsNotFound(err) {
			s.Errorf("a list gives %v", err)
		}
	})
}

func TestARestoreIsNoticed(t *testing.T) {
	withScene(t, func(s *scene) {
		snapshot, history := s.api.Snapshot(), s.client.History()
		s.create("lost-1", "lost-2")
		s.expect(time.Minute, "lost-1 lost-2 old", true)
		s.api.Restore(snapshot)
		s.create("new")
		s.expect(time.Second, "lost-1 lost-2 old", false)
		s.expect(3*time.Second, "new old", true)
		if history.Err() == nil {
			s.Error("the history goes on")
		}
	})
}

func TestARestoreIsNoticedAfterTheVersionsHaveCaughtUp(t *testing.T) {
	withScene(t, func(s *scene) {
		snapshot := s.api.Snapshot()
		s.create("lost")
		s.expect(time.Minute, "lost old", true)
		s.conn.Cut()
		s.api.Restore(snapshot)
		s.create("a", "b")
		time.Sleep(time.Second)
		s.conn.Reconnect()
		s.expect(4*time.Second, "a b old", true)
	})
}

func TestALaggingCacheIsNotBelieved(t *testing.T) {
	withScene(t, func(s *scene) {
		snapshot, history := s.api.Snapshot(), s.client.History()
		s.create("new")
		s.expect(time.Minute, "new old", true)
		s.always(kubetest.Fault{Stale: snapshot})
		s.conn.BreakWatches()
		s.expect(time.Second, "new old", false)
		s.heal()
		s.expect(time.Second, "new old", true)
		if history.Err() != nil {
			s.Error("the history has ended")
		}
	})
}

func TestAFrozenServerIsNoticed(t *testing.T) {
	withScene(t, func(s *scene) {
		s.conn.SilenceWatches()
		s.always(kubetest.Fault{Delay: 10 * time.Minute})
		s.expect(16*time.Second, "old", false)
		s.expect(2*time.Minute, "old", false)
		s.heal()
		s.create("new")
		s.expect(70*time.Second, "new old", true)
	})
}

func TestASilentWatchIsListedAgain(t *testing.T) {
	withScene(t, func(s *scene) {
		s.conn.SilenceWatches()
		s.create("new")
		if err := kubetest.Delete[v1beta1.IPAddressPool](s.api, "default", "old"); err != nil {
			s.Fatal(err)
		}
		for range 56 {
			if time.Sleep(time.Second); s.mirror.Err() != nil {
				break
			}
		}
		s.expect(time.Second, "new", false)
		s.expect(3*time.Second, "new", true)
	})
}

func TestAWriteThatDoesNotShowCastsDoubtOnTheWatch(t *testing.T) {
	withScene(t, func(s *scene) {
		ctx, stop := context.WithCancel(s.Context())
		defer stop()
		outbox := kube.NewOutbox(s.client, "test", "")
		go outbox.Run(ctx, 1, func() bool { return true })
		s.conn.SilenceWatches()
		outbox.Put(kube.Write{SeenIn: s.mirror, Send: func(ctx context.Context) error {
			return kube.IPAddressPools.In(s.client, "default").Create(ctx, &v1beta1.IPAddressPool{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
		}})
		s.expect(11*time.Second, "new old", false)
		s.create("newer")
		s.expect(time.Second, "new newer old", true)
	})
}

func TestAVersionFromALostHistoryProvesNothing(t *testing.T) {
	withScene(t, func(s *scene) {
		s.mirror.Equal = func(_, _ *string) bool { return true }
		snapshot := s.api.Snapshot()
		label := func(name string) {
			if err := kubetest.Edit(s.api, "default", "old", func(p *v1beta1.IPAddressPool) { p.Labels = map[string]string{"name": name} }); err != nil {
				s.Fatal(err)
			}
		}
		label("lost")
		s.expect(time.Minute, "old", true)
		s.conn.Cut()
		s.api.Restore(snapshot)
		label("restored")
		time.Sleep(time.Second)
		s.conn.Reconnect()
		s.expect(4*time.Second, "restored", true)
	})
}

// A server refuses the first watch of a custom kind in this way, while it fills its cache.
func TestAWatchThatWasPutOffIsSoundOnceItRuns(t *testing.T) {
	withScene(t, func(s *scene) {
		s.disturb(func(req kubetest.Request) (f kubetest.Fault) {
			if req.Verb == "watch" {
				f.Refuse = apierrors.NewTooManyRequests("storage is (re)initializing", 1)
			}
			return f
		})
		s.conn.BreakWatches()
		s.expect(10*time.Second, "old", false)
		lists := s.lists.Load()
		s.heal()
		s.expect(3*time.Second, "old", true)
		if s.lists.Load() != lists {
			s.Error("it has listed again")
		}
	})
}
