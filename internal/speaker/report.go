package speaker

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/layer2/failover"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/version"
)

const (
	// reportPause bounds the writes that a flapping link can cause.
	reportPause = 500 * time.Millisecond
	// countPause bounds those for a mere change in the number of routes, which
	// every node would otherwise make for every Service.
	countPause = 5 * time.Second
)

// The names of its writes in the outbox. A first report that fails leaves nothing wrong in place.
const firstReport, laterReport = "new SpeakerStatus", "SpeakerStatus"

// reportWriter keeps this node's SpeakerStatus, where that kind exists. It belongs
// to the event loop, and leaves the requests to the outbox.
type reportWriter struct {
	resource kube.Resource[*v1alpha1.SpeakerStatus]
	mirror   *kube.Mirror[v1alpha1.SpeakerStatus]
	outbox   *kube.Outbox
	key      kube.Key
	// layer2 and peers are nil until their protocol has reported.
	layer2 *v1alpha1.SpeakerReport
	peers  *[]v1alpha1.PeerStatus
	// prefixes is empty unless a pool follows one.
	prefixes []v1alpha1.LinkPrefix
	// dataplane is nil without the flag. With it, awaitsDataplane holds layer 2's report back until that is set.
	dataplane       *v1alpha1.DataplaneStatus
	awaitsDataplane bool
	// hasNode is false while the Node is deleted. The controller then deletes the
	// object, and it must stay deleted.
	hasNode bool
	// settled says that the first sessions are up, or that flapDelay has passed.
	settled bool
	// sentAt is when the outbox last began a write.
	sentAt  atomic.Pointer[time.Time]
	pruning pruning
}

func newReportWriter(d *daemon.Daemon, node string, outbox *kube.Outbox, wake kube.Signal) *reportWriter {
	w := &reportWriter{resource: kube.SpeakerStatuses.In(d.Client, d.Namespace).Named(node), outbox: outbox, key: kube.Key{Namespace: d.Namespace, Name: node}}
	w.mirror = kube.NewMirror(w.resource, wake, (*v1alpha1.SpeakerStatus).DeepCopy)
	w.sentAt.Store(&time.Time{})
	w.pruning.logger, w.pruning.wake = d.Logger, wake
	return w
}

func (w *reportWriter) setLayer2(r *failover.Report) {
	report := &v1alpha1.SpeakerReport{Handicaps: r.Node.Conditions.Names(), TroubleCount: int64(len(r.Troubles))}
	for i, l := range r.Node.Links {
		link := v1alpha1.SpeakerLink{Name: l.Name, MAC: r.Links[i].MAC.String(), State: l.State.String(), Wireless: l.Wireless}
		for _, p := range l.Prefixes {
			if l.OnSubnet(p.Addr()) {
				link.Subnets = append(link.Subnets, p.Masked().String())
			}
		}
		slices.Sort(link.Subnets)
		for _, subnet := range l.Segment {
			link.SegmentSubnets = append(link.SegmentSubnets, subnet.String())
		}
		for _, addr := range r.Links[i].Addresses[:min(len(r.Links[i].Addresses), v1alpha1.MaxLinkAddresses)] {
			link.Addresses = append(link.Addresses, addr.String())
		}
		for _, router := range r.Links[i].Gateways {
			link.Routers = append(link.Routers, router.String())
		}
		report.Links = append(report.Links, link)
		report.Stands = report.Stands || l.State == eligibility.LinkUp && r.Node.Conditions == 0
	}
	// Those of the whole node go first, because the controller reads the others in their light.
	ofNode := slices.DeleteFunc(slices.Clone(r.Troubles), func(t protocol.Trouble) bool { return t.Address.IsValid() })
	ofAddrs := slices.DeleteFunc(slices.Clone(r.Troubles), func(t protocol.Trouble) bool { return !t.Address.IsValid() })
	troubles := slices.Concat(ofNode, ofAddrs)
	for _, t := range troubles[:min(len(troubles), v1alpha1.MaxTroubles)] {
		trouble := v1alpha1.Trouble{Reason: t.Reason, Message: t.Message, Withheld: t.Withheld, Node: t.Host.Node}
		if t.Host.MAC.IsUnicast() {
			trouble.MAC = t.Host.MAC.String()
		}
		if t.Address.IsValid() {
			trouble.Address = t.Address.String()
		}
		report.Troubles = append(report.Troubles, trouble)
	}
	w.layer2 = report
}

// wanted returns what to write over stored, or nil if nothing. Layer 2 takes a moment
// to start, so the links that the last speaker reported are kept until then.
func (w *reportWriter) wanted(stored *v1alpha1.SpeakerStatus) *v1alpha1.SpeakerReport {
	layer2, peers := w.layer2, w.peers
	if w.awaitsDataplane && w.dataplane == nil {
		layer2 = nil
	}
	if peers == nil || layer2 == nil && len(*peers) == 0 || !w.hasNode || w.mirror.Absent() {
		return nil
	}
	var report v1alpha1.SpeakerReport
	if layer2 != nil {
		report = *layer2
		report.Dataplane, report.Prefixes = w.dataplane, w.prefixes
	} else if stored != nil {
		report = stored.Status
	}
	report.Version, report.Lease = version.String(), leaseName(w.key.Name)
	report.Peers, report.PeersUp = *peers, ""
	if stored != nil && !w.settled {
		report.Peers = withRestarts(*peers, stored.Status.Peers)
	}
	if len(*peers) > 0 {
		up := slices.DeleteFunc(slices.Clone(report.Peers), func(p v1alpha1.PeerStatus) bool { return p.State != v1alpha1.PeerEstablished })
		report.PeersUp = fmt.Sprintf("%d/%d", len(up), len(*peers))
	}
	if stored != nil && (reflect.DeepEqual(stored.Status, report) || w.pruning.explains(&report, &stored.Status)) {
		return nil
	}
	return &report
}

// holdTimeRefused reports whether the stored report says that a peer has refused the default hold time.
func (w *reportWriter) holdTimeRefused(peer *config.Peer) bool {
	stored := w.mirror.Get(w.key)
	return stored != nil && slices.ContainsFunc(stored.Status.Peers, func(p v1alpha1.PeerStatus) bool {
		return p.DefaultHoldTimeRefused && p.Name == peer.Name && (!peer.Addr.IsValid() || p.Address == peer.Addr.String())
	})
}

// withRestarts keeps the last speaker's state Restarting for each session that is about
// to send. The router still has those routes, so no other node need step in.
func withRestarts(peers, stored []v1alpha1.PeerStatus) []v1alpha1.PeerStatus {
	peers = slices.Clone(peers)
	for i, p := range peers {
		left := slices.IndexFunc(stored, func(s v1alpha1.PeerStatus) bool { return s.Name == p.Name && s.State == v1alpha1.PeerRestarting })
		if left >= 0 && p.State != v1alpha1.PeerIdle && len(p.Families) == 0 {
			peers[i] = stored[left]
		}
	}
	return peers
}

func withoutCounts(r v1alpha1.SpeakerReport) v1alpha1.SpeakerReport {
	r.Peers = slices.Clone(r.Peers)
	for i := range r.Peers {
		r.Peers[i].PrefixesSent, r.Peers[i].PrefixesDraining = 0, min(r.Peers[i].PrefixesDraining, 1)
	}
	return r
}

// flush makes one last try at the object. Call it once the outbox has stopped.
func (w *reportWriter) flush(ctx context.Context) {
	stored, err := w.resource.Get(ctx, w.key.Name)
	if wanted := w.wanted(stored); err == nil && wanted != nil {
		_ = w.write(ctx, stored, wanted)
	}
}

// reconcile brings the outbox up to date with the reports and the mirror.
func (w *reportWriter) reconcile() {
	synced := w.mirror.Synced()
	w.mirror.Changes()
	stored := w.mirror.Get(w.key)
	wanted := w.wanted(stored)
	first, later := kube.Target{What: firstReport, Key: w.key}, kube.Target{What: laterReport, Key: w.key}
	if wanted == nil || !synced {
		w.outbox.Cancel(first)
		w.outbox.Cancel(later)
		return
	}
	write := kube.Write{Target: first, SeenIn: w.mirror, Change: kube.DigestOf(wanted), Send: func(ctx context.Context) error {
		w.sentAt.Store(new(time.Now()))
		return w.write(ctx, stored, wanted)
	}}
	pause, other := reportPause, later
	if stored != nil {
		write.Target, write.Version, other = later, stored.ResourceVersion, first
		if reflect.DeepEqual(withoutCounts(stored.Status), withoutCounts(*wanted)) {
			pause = countPause
		}
	}
	write.Delay = max(0, time.Until(w.sentAt.Load().Add(pause)))
	w.outbox.Cancel(other)
	w.outbox.Put(write)
}

func (w *reportWriter) write(ctx context.Context, stored *v1alpha1.SpeakerStatus, wanted *v1alpha1.SpeakerReport) error {
	next := &v1alpha1.SpeakerStatus{ObjectMeta: metav1.ObjectMeta{Name: w.key.Name}}
	if stored != nil {
		next = stored.DeepCopy()
	}
	next.Status = *wanted
	kept, err := w.resource.Store(ctx, next)
	if err == nil {
		w.pruning.note(wanted, &kept.Status)
	}
	return err
}
