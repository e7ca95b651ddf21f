package speaker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
)

const l2 = "servicel2statuses"

var web, ssh = kube.Key{Namespace: "blue", Name: "web"}, kube.Key{Namespace: "blue", Name: "ssh"}

// rig is the writers of node a, for which the test plays the event loop.
type rig struct {
	*writers
	turn kube.Signal
	t    *testing.T
	api  *fakeAPI
	log  *strings.Builder
	// clusterLags says that the view of the cluster is of a lost history.
	clusterLags bool
}

func withWriters(t *testing.T, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		api := newFakeAPI()
		client, err := kube.NewClient(&rest.Config{Transport: api}, log.NewNopLogger(), prometheus.NewRegistry())
		if err != nil {
			t.Fatal(err)
		}
		logged := &strings.Builder{}
		d := &daemon.Daemon{Client: client, Logger: log.NewLogfmtLogger(log.NewSyncWriter(logged))}
		d.Namespace = "berth"
		turn := kube.NewSignal()
		r := &rig{writers: newWriters(d, "a", turn), turn: turn, t: t, api: api, log: logged}
		for _, run := range []func(context.Context){r.send, r.heartbeat.run, kube.Watchers{r.layer2.mirror, r.bgp.mirror, r.report.mirror}.Run} {
			go run(t.Context())
		}
		r.layer2.started = true
		r.run(time.Second)
		story(r)
	})
}

func (r *rig) run(d time.Duration) {
	for end := time.After(d); ; {
		r.reconcile(func(context.Context) bool { return !r.clusterLags })
		select {
		case <-r.wake:
		case <-r.turn:
		case <-end:
			synctest.Wait()
			return
		}
	}
}

// expect checks the writes to a resource since the last call for it.
func (r *rig) expect(resource, methods string) {
	r.t.Helper()
	if got := strings.Join(r.api.takeWrites(resource), " "); got != methods {
		r.t.Errorf("the writes to %s are %q, want %q", resource, got, methods)
	}
}

func (r *rig) expectHolders(service kube.Key, nodes ...string) {
	r.t.Helper()
	var got []string
	_, err := kube.ServiceL2Statuses.In(r.client, "berth").Each(r.t.Context(), func(o *v1beta1.ServiceL2Status) {
		if s := layer2Status(o); s.written && s.service == service {
			got = append(got, s.node)
		}
	})
	if err != nil {
		r.t.Fatal(err)
	}
	if !slices.Equal(got, nodes) {
		r.t.Errorf("%s is reported by %q, want %q", service, got, nodes)
	}
}

// heldBy stores another node's report.
func (r *rig) heldBy(node string, service kube.Key) {
	err := kube.ServiceL2Statuses.In(r.client, "berth").Create(r.t.Context(), &v1beta1.ServiceL2Status{
		ObjectMeta: metav1.ObjectMeta{Name: r.layer2.objectName(service, node), Labels: map[string]string{v1beta1.LabelNode: node}},
		Status:     v1beta1.L2Announcement{Announcer: v1beta1.Announcer{Node: node, ServiceNamespace: service.Namespace, ServiceName: service.Name}},
	})
	if err != nil {
		r.t.Fatal(err)
	}
	r.run(time.Second)
	r.api.takeWrites(l2)
}

func takeover() *announcement {
	return &announcement{move: &v1alpha1.Move{Time: time.Now(), From: "b", To: "a", Cause: v1alpha1.MoveHolderDead}}
}

func TestATakeoverCostsThreeWritesAndAnEvent(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.heldBy("b", web)
		r.layer2.set(web, takeover())
		r.run(100 * time.Millisecond)
		r.expectHolders(web, "a")
		r.run(time.Minute)
		r.expect(l2, "POST PUT DELETE")
		r.expect("events", "POST")
	})
}

func TestASpeakerReadsNoOtherNodesReports(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.heldBy("b", web)
		r.layer2.set(ssh, &announcement{})
		r.run(time.Second)
		if n := r.layer2.mirror.Len(); n != 1 {
			r.t.Errorf("it has %d reports, want only its own", n)
		}
	})
}

func TestARefusedCreateDoesNotKeepTheDeadHolder(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.heldBy("b", web)
		r.api.refuse("POST " + l2)
		r.layer2.set(web, takeover())
		r.run(4 * time.Second)
		r.expectHolders(web)
		r.api.refuse()
		r.run(15 * time.Second)
		r.expectHolders(web, "a")
	})
}

func TestReportsReturnWithTheirCRDs(t *testing.T) {
	for _, gap := range []time.Duration{time.Second / 2, time.Minute} {
		withWriters(t, func(r *rig) {
			r.note(update{}, &node{})
			r.report.peers, r.report.layer2 = new([]v1alpha1.PeerStatus), &v1alpha1.SpeakerReport{}
			r.layer2.set(web, &announcement{})
			r.run(time.Second)
			// A CRD that is being deleted loses its objects first, and refuses new ones.
			r.api.refuse("POST " + l2)
			r.api.clear(l2)
			r.run(time.Second)
			r.api.install(false)
			r.run(gap)
			r.api.refuse()
			r.api.install(true)
			r.run(5 * time.Second)
			r.expectHolders(web, "a")
			if r.report.mirror.Len() != 1 {
				r.t.Errorf("after a gap of %v there is no SpeakerStatus", gap)
			}
		})
	}
}

func TestAServiceThatComesAndGoesIsNoFightAndDelaysNoOther(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.heldBy("b", ssh)
		for range 100 {
			r.layer2.set(web, nil)
			r.run(100 * time.Millisecond)
			r.expectHolders(web)
			r.layer2.set(web, &announcement{})
			r.note(update{services: map[kube.Key]bool{web: true}}, &node{})
			r.run(100 * time.Millisecond)
			r.expectHolders(web, "a")
		}
		r.layer2.set(ssh, takeover())
		r.run(100 * time.Millisecond)
		r.expectHolders(ssh, "a")
	})
}

func TestABurstHoldsBackOnlyFirstReportsAndOnlySoLong(t *testing.T) {
	withWriters(t, func(r *rig) {
		burstFor := func(d time.Duration) {
			for range d / (100 * time.Millisecond) {
				r.note(update{newServices: burstServices}, &node{})
				r.run(100 * time.Millisecond)
			}
		}
		r.heldBy("b", ssh)
		r.layer2.set(web, &announcement{})
		r.run(time.Second)
		burstFor(time.Second)
		const many = 400
		for i := range many {
			r.layer2.set(kube.Key{Namespace: "blue", Name: fmt.Sprint("new-", i)}, &announcement{})
		}
		burstFor(time.Second)
		r.layer2.set(web, nil)
		r.layer2.set(ssh, takeover())
		burstFor(100 * time.Millisecond)
		r.expectHolders(web)
		r.expectHolders(ssh, "a")
		if n := r.layer2.mirror.Len(); n > 10 {
			r.t.Errorf("%d reports were made in the burst", n)
		}
		burstFor(burstLimit)
		if n := r.layer2.mirror.Len(); n != many+1 {
			r.t.Errorf("%d reports after the limit, want %d", n, many+1)
		}
	})
}

func TestNothingIsSentFromALostHistory(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.clusterLags = true
		r.client.EndHistory(r.client.History(), "services")
		r.layer2.set(web, &announcement{})
		r.layer2.set(ssh, &announcement{})
		r.run(time.Minute)
		r.expect(l2, "")
		r.layer2.set(ssh, nil)
		r.clusterLags = false
		r.run(time.Second)
		r.expect(l2, "POST PUT")
	})
}

func TestSpeakerStatusWritesArePaced(t *testing.T) {
	withWriters(t, func(r *rig) {
		report := func(p v1alpha1.PeerStatus, d time.Duration, methods string) {
			r.t.Helper()
			r.report.peers = &[]v1alpha1.PeerStatus{p}
			r.run(d)
			r.expect("speakerstatuses", methods)
		}
		r.note(update{}, &node{})
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerConnecting}, 100*time.Millisecond, "POST")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerIdle}, 100*time.Millisecond, "")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerEstablished}, reportPause, "PUT")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerEstablished, PrefixesSent: 1}, countPause/2, "")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerEstablished, PrefixesSent: 2}, countPause/2, "PUT")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerEstablished, PrefixesSent: 3}, time.Second, "")
		report(v1alpha1.PeerStatus{State: v1alpha1.PeerIdle}, time.Millisecond, "PUT")
	})
}

func TestAReportThatAnOlderCRDPrunesIsDone(t *testing.T) {
	withWriters(t, func(r *rig) {
		r.api.prune("handicaps")
		r.note(update{}, &node{})
		r.report.peers = new([]v1alpha1.PeerStatus)
		for i, methods := range []string{"POST", "PUT"} {
			r.report.layer2 = &v1alpha1.SpeakerReport{Handicaps: []string{"NotReady"}, TroubleCount: int64(i)}
			r.run(2 * time.Minute)
			r.expect("speakerstatuses", methods)
		}
		r.api.clear("speakerstatuses")
		r.run(time.Second)
		r.expect("speakerstatuses", "POST")
		for range 60 {
			if r.run(time.Minute); r.outdated() != nil {
				t.Fatal(r.outdated())
			}
		}
		if n := strings.Count(r.log.String(), "upgrade the CRDs"); n != 1 {
			t.Errorf("the log has the advice %d times", n)
		}

		r.api.prune("")
		r.run(10 * time.Minute)
		if len(r.report.mirror.Get(r.report.key).Status.Handicaps) == 0 {
			t.Error("the report is not whole after the CRD's upgrade")
		}
	})
}
