package controller_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
)

// reportBy stores a node's ServiceL2Status for blue/web. An unwritten one has no status yet.
func (l *lan) reportBy(node string, written bool) {
	labels := map[string]string{v1beta1.LabelServiceNamespace: "blue", v1beta1.LabelServiceName: "web", v1beta1.LabelNode: node}
	l.must(kubetest.Create(l.api, &v1beta1.ServiceL2Status{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: node, Labels: labels}}))
	if written {
		l.must(kubetest.EditStatus(l.api, home, node, func(s *v1beta1.ServiceL2Status) { s.Status.Node = node }))
	}
}

func (l *lan) expectReports(want string) {
	l.t.Helper()
	var names []string
	for _, s := range kubetest.List[v1beta1.ServiceL2Status](l.api) {
		names = append(names, s.Name)
	}
	if slices.Sort(names); strings.Join(names, " ") != want {
		l.t.Fatalf("the reports are %q, want %q", names, want)
	}
}

// A new holder deletes only the report of the node that it took the address from, and only once.
func TestOnlyTheNewestReportLasts(t *testing.T) {
	for _, written := range []bool{true, false} {
		onLAN(t, func(l *lan) {
			l.start("")
			l.expose("blue/web")
			l.reportBy("earlier", true)
			l.pass(time.Minute)
			l.expectReports("earlier")

			l.reportBy("later", written)
			l.pass(5 * time.Second)
			l.expectReports("earlier later")
			l.pass(10 * time.Second)
			l.expectReports("later")
		})
	}
}

// Node b takes the address in a partition, and then dies.
func TestALiveNodesReportOutlastsADeadNodesNewerOne(t *testing.T) {
	for _, written := range []bool{true, false} {
		onLAN(t, func(l *lan) {
			l.must(kubetest.Create(l.api, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}))
			l.must(kubetest.Create(l.api, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "berth-speaker-b", Labels: map[string]string{v1alpha1.LabelSpeaker: ""}},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("b"), RenewTime: new(metav1.NowMicro())},
			}))
			l.start("")
			l.expose("blue/web")
			l.reportBy("a", true)
			l.pass(v1alpha1.HeartbeatLifetime - 5*time.Second)
			l.reportBy("b", written)
			l.pass(20 * time.Second)
			l.expectReports("a")
		})
	}
}
