package static

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/bgp"
	"berthlb.io/berth/internal/bgp/peering"
	"berthlb.io/berth/internal/bgp/routes"
)

// bgpComponent has no election: a node sends the routes while it is healthy, or is the last resort.
type bgpComponent struct {
	self    *eligibility.Node
	peers   *peering.Set
	prepare func([]netip.Addr) error

	logger  log.Logger
	standby standby

	applied input
	stance  stance
	// warned is true once the log says that this node is the last resort.
	warned bool
	table  routes.Table
	addrs  []netip.Addr
}

func newBGP(s *speaker) protocol {
	node := s.Layer2.Node
	return &bgpComponent{
		self: &eligibility.Node{Name: node, Labels: labels.Set{corev1.LabelHostname: node}}, prepare: s.dataplane.Preparation(),
		logger: s.Logger, standby: standby{ask: askNetwork, wake: s.wake.Raise},
		peers: peering.New(peering.Config{Node: node, Changed: s.wake.Raise, Logger: s.Logger, Registry: s.collectors}),
	}
}

func (b *bgpComponent) supports(s *settings) bool       { return s.BGP }
func (b *bgpComponent) announced() ([]netip.Addr, bool) { return b.addrs, true }

func (*bgpComponent) cutOff() bool { return false }

func (b *bgpComponent) Update(in input) error {
	stance := b.standby.update(in, !in.healthy && b.Ready() == nil)
	if in == b.applied && stance == b.stance {
		return nil
	}
	if stance == lastResort && !b.warned {
		level.Warn(b.logger).Log("msg", "sending backup routes although this node fails its health check, since no other answers at the address")
	}
	if stance == withdrawn && b.stance != withdrawn {
		level.Info(b.logger).Log("msg", "leaving the addresses to the other nodes")
	}
	b.warned = stance == lastResort || stance == asking && b.warned
	svc := service(in.Addresses)
	b.applied, b.stance, b.addrs = in, stance, nil
	var offers []routes.Offer
	if stance.serves() {
		offers, _ = routes.Choose(in.Model, svc, b.self, slices.Values([]*eligibility.Node{b.self}))
	}
	for i, o := range offers {
		if stance == lastResort {
			offers[i].Rank = routes.Backup
		}
		b.addrs = append(b.addrs, o.Addr)
	}
	if len(b.addrs) > 0 && b.prepare(b.addrs) != nil {
		offers = nil
	}
	b.table.Set(svc.Name, offers)
	changed := b.table.Changed()
	b.peers.Sync(in.Model, b.self.Labels, &b.table)
	b.peers.Update(&b.table, changed)
	return nil
}

// Ready is nil if any router gets the routes.
func (b *bgpComponent) Ready() error {
	errs := []error{errors.New("no BGP session is established")}
	for _, p := range b.peers.All() {
		r := p.Report(false)
		if r.State == v1alpha1.PeerEstablished {
			return nil
		}
		if r.LastError != "" {
			errs = append(errs, errors.New(r.Name+": "+r.LastError))
		}
	}
	return errors.Join(errs...)
}

// Leave waits for the sessions to end, so that the addresses stay on lo until then.
func (b *bgpComponent) Leave(bool) {
	b.standby.stop()
	b.peers.Stop(bgp.Shutdown)
	b.peers.Wait()
	b.addrs = nil
}

func (*bgpComponent) Close() {}
