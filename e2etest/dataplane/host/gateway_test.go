package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/full"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// silence is how long a flow must go unanswered to count as dropped.
const silence = 500 * time.Millisecond

func (w *world) expectUnanswered(all []full.Target) {
	w.T.Helper()
	w.Must(each(all, func(t full.Target) error {
		ctx, cancel := context.WithTimeout(w.T.Context(), silence)
		defer cancel()
		if a, err := t.Ask(ctx); err == nil {
			return fmt.Errorf("%s is answered: %+v", t, a)
		}
		return nil
	}))
}

func (w *world) explain(s *service) string {
	w.T.Helper()
	o, err := w.Client.Berth(w.T.Context(), "", "explain", "--namespace="+s.namespace, "svc/"+s.name)
	w.Must(err)
	return o.Stdout
}

func (w *world) lacksAGateway() {
	w.awaitCondition(w.publicLocal, v1alpha1.ConditionAnnounced, "Announced")
	w.expectUnanswered(targets(w.remote, w.publicLocal.addrs...))
	w.Eventually("a warning from explain", func() error { return labtest.Mentions(w.explain(w.publicLocal), "eth0", "eth1", "gateways") })
}

func (w *world) repliesThroughTheGateway(untouched map[string]nodeState) {
	w.Apply(object("PoolPolicy", "public", "ipAddressPools: [public], "+gatewaysOf(w.gateway)))
	for _, from := range []*lab.Host{w.remote, w.neighbor} {
		for _, s := range []*service{w.publicLocal, w.publicCluster} {
			w.reachEveryNode(from, s).Close()
			w.awaitPing(from, s.addrs...)
		}
		w.awaitRefusals(from, w.publicLocal.addrs...)
	}
	w.expectNothingWrong(w.gateway)
	w.learnPathMTU()
	// A client inside the cluster gets its replies as before.
	for _, p := range w.pods("mallory") {
		w.Must(each(slices.Repeat(targets(p.Host, slices.Concat(w.publicLocal.addrs, w.publicCluster.addrs)...), 5), func(t full.Target) error {
			_, err := t.Ask(w.T.Context())
			return err
		}))
	}
	for node, state := range w.networkState() {
		was := untouched[node]
		w.Must(errors.Join(
			labtest.Expect("the routes of "+node, state.ownRoutes, was.ownRoutes),
			labtest.Expect("its settings", state.settings, strings.Replace(was.settings, "eth1/src_valid_mark:0", "eth1/src_valid_mark:1", 1))))
	}
	w.Eventually("explain to show the gateway", func() error { return labtest.Mentions(w.explain(w.publicLocal), w.gateway.Link().IPv4.String()) })
}

// learnPathMTU sends full segments until some must go through the tunnel, which is narrower. The node's ICMP error must reach the client.
func (w *world) learnPathMTU() {
	addr, data := w.publicCluster.addrs[0], make([]byte, 8000)
	w.Eventually("the client to learn the tunnel's MTU", func() error {
		conn, err := w.remote.Dial(w.T.Context(), "tcp", netip.AddrPortFrom(addr, full.EchoPort).String())
		w.Must(err)
		defer conn.Close()
		w.Must(conn.SetDeadline(time.Now().Add(labtest.Patience)))
		_, err = conn.Write(data)
		w.Must(err)
		_, err = io.ReadFull(conn, data)
		w.Must(err)
		return labtest.Mentions(w.Run(w.remote, "ip", "route", "get", addr.String()), "mtu 1400")
	})
}

// Under Cluster, a reply then leaves by the link that it has come in by, from another node's Pod.
func (w *world) repliesThroughASecondRouter() {
	w.expectUnanswered(targets(w.remote, w.lanCluster.addrs...))
	w.Apply(object("PoolPolicy", "lan", "ipAddressPools: [lan], "+gatewaysOf(w.office)))
	w.reachEveryNode(w.remote, w.lanCluster).Close()
	w.reachEveryNode(w.server, w.lanCluster).Close()
	// A request leaves by that link too, while strict rp_filter expects its client on another.
	for _, n := range w.cluster.Nodes {
		w.Run(n.Host, "ip", "route", "prepend", "default", "dev", "eth1")
	}
	w.reachEveryNode(w.remote, w.lanCluster).Close()
	for _, n := range w.cluster.Nodes {
		w.Run(n.Host, "ip", "route", "delete", "default", "dev", "eth1")
	}
	w.expectNothingWrong(w.office)
}

func (w *world) followsTheGateway() {
	flows := w.reachEveryNode(w.remote, w.publicLocal)
	defer flows.Close()
	w.Must(w.gateway.Link().Cut())
	w.awaitCondition(w.publicLocal, v1alpha1.ConditionAnnounced, "GatewaySilent", w.gateway.Link().IPv4.String())
	// A network manager takes away what it does not know.
	for _, n := range w.cluster.Nodes {
		w.Run(n.Host, "sh", "-c", "ip rule delete priority 177; ip -6 route flush table 177001; ip neighbour flush dev eth1 nud permanent")
	}
	w.Run(w.gateway, "ip", "link", "set", "eth0", "address", "02:00:00:ff:ff:01")
	w.Must(w.gateway.Link().Restore())
	w.awaitCondition(w.publicLocal, v1alpha1.ConditionAnnounced, "Announced")
	w.reachEveryNode(w.remote, w.publicLocal).Close()
}

// Only the public link has a router at fe80::1.
func (w *world) tellsLinksApart() {
	w.Run(w.gateway, "ip", "address", "add", "fe80::1/64", "dev", "eth0", "nodad")
	for _, pool := range []string{"lan", "public"} {
		w.Apply(object("PoolPolicy", pool, fmt.Sprintf(`ipAddressPools: [%s], gateways: [%s, "fe80::1"]`, pool, map[string]*lab.Host{"lan": w.office, "public": w.gateway}[pool].Link().IPv4)))
	}
	w.awaitCondition(w.lanCluster, v1alpha1.ConditionAnnounced, "GatewaySilent", "eth0")
	w.awaitCondition(w.publicLocal, v1alpha1.ConditionAnnounced, "Announced")
	w.reachEveryNode(w.remote, w.publicLocal).Close()
	w.reachEveryNode(w.neighbor, w.publicLocal).Close()
	w.Kubectl("delete", "poolpolicy", "lan", "--namespace="+lab.Namespace)
}
