package speaker

import (
	"maps"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
)

// recordedHolders is what a migration has noted of MetalLB's holders.
type recordedHolders struct {
	created time.Time
	nodes   map[netip.Addr]string
}

// pastHolders is what the API says of who held the addresses. Only a starting speaker needs it.
type pastHolders struct {
	recorded *kube.Mirror[recordedHolders]
	// reported has the ServiceL2Statuses of all nodes.
	reported *kube.Mirror[status]
}

func newPastHolders(d *daemon.Daemon) *pastHolders {
	unheeded := kube.NewSignal() // No change of these is a reason to start.
	return &pastHolders{
		recorded: kube.NewMirror(kube.ConfigMaps.In(d.Client, d.Namespace).Named(v1alpha1.HoldersConfigMap), unheeded, func(cm *corev1.ConfigMap) *recordedHolders {
			return &recordedHolders{cm.CreationTimestamp.Time, v1alpha1.ParseHolders(cm.Data)}
		}),
		reported: kube.NewMirror(kube.ServiceL2Statuses.In(d.Client, d.Namespace), unheeded, layer2Status),
	}
}

func (p *pastHolders) update() {
	p.recorded.Changes()
	p.reported.Changes()
}

func (p *pastHolders) close() {
	p.recorded.Close()
	p.reported.Close()
}

// resolve returns the node that held each address last, and since when the node self has held its own.
// Berth's status objects go before a migration's record, and that goes before MetalLB's status objects.
// MetalLB's speakers may have written those as they took over from each other in their last moment.
func (p *pastHolders) resolve(sharing *eligibility.Sharing, self string) (holders map[netip.Addr]string, heldSince map[netip.Addr]time.Time) {
	holders, heldSince = map[netip.Addr]string{}, map[netip.Addr]time.Time{}
	for r := range p.recorded.Values() {
		if time.Since(r.created) < v1alpha1.HoldersLifetime {
			maps.Copy(holders, r.nodes)
		}
	}
	recorded, newest := maps.Clone(holders), map[netip.Addr]string{}
	for s := range p.reported.Values() {
		for _, addr := range sharing.Addresses(s.service) {
			if s.metalLBs && recorded[addr] != "" {
				continue
			}
			if kube.Newer(s.version, newest[addr]) {
				newest[addr], holders[addr] = s.version, s.node
			}
			if since, known := heldSince[addr]; s.node == self && (!known || s.created.Before(since)) {
				heldSince[addr] = s.created
			}
		}
	}
	return holders, heldSince
}
