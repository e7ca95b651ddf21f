//go:build soak

package soak

import (
	"context"
	"errors"
	"maps"
	"net/netip"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// lose marks nodes as out of reach, until mend. Only their own addresses may move then, and
// when they return, only those that they still hold may.
func (w *world) lose(mend func() error, nodes ...*lab.Node) fault {
	for _, n := range nodes {
		w.down[n] = true
		w.mayLeave(n)
		w.excuse(func(c *connection) bool { return c.node == n })
	}
	return fault{churning | checking, func() {
		w.note("return")
		w.Must(mend())
		clear(w.down)
	}}
}

func (w *world) mayLeave(n *lab.Node) {
	maps.DeleteFunc(w.holders, func(_ netip.Addr, holder string) bool { return holder == n.Name })
}

func (w *world) drain() fault {
	n := pick(w, w.nodes...)
	w.did("drain", "%s", n.Name)
	w.drained = n
	w.mayLeave(n)
	w.Kubectl("annotate", "node", n.Name, v1alpha1.AnnotationDrain+"=")
	return fault{churning | checking, func() {
		w.drained = nil
		w.Kubectl("annotate", "node", n.Name, v1alpha1.AnnotationDrain+"-")
	}}
}

// mortal returns the nodes whose speakers may end.
func (w *world) mortal() []*lab.Node {
	if w.sparing {
		return w.nodes[1:]
	}
	return w.nodes
}

func (w *world) losePower() fault {
	n := pick(w, w.mortal()...)
	w.did("power loss", "%s", n.Name)
	f := w.lose(func() error { return w.reboot(n, n.PowerOn) }, n)
	w.Must(n.PowerOff())
	return f
}

// serve starts the node's echo server, which stands for all its Pods.
func (w *world) serve(n *lab.Node) error {
	ctx, stop := context.WithCancel(w.T.Context())
	w.stopServing[n] = stop
	return lab.Eventually(ctx, labtest.Patience, func() error { return n.ServeEcho(ctx, echoPort) })
}

// reboot brings a dead node back without its connections and its rules.
func (w *world) reboot(n *lab.Node, powerOn func() error) error {
	w.stopServing[n]()
	return errors.Join(n.ResetNetfilter(w.T.Context()), w.serve(n), powerOn())
}

func (w *world) dropCarrier() fault {
	n := pick(w, w.nodes...)
	w.did("carrier loss", "%s", n.Name)
	w.Must(n.Link().DropCarrier())
	return w.lose(n.Link().Restore, n)
}

// partition leaves the client, the router and the API server with the other nodes.
func (w *world) partition() fault {
	var nodes []*lab.Node
	var hosts []*lab.Host
	for _, i := range w.Perm(len(w.nodes))[:1+w.IntN(2)] {
		nodes, hosts = append(nodes, w.nodes[i]), append(hosts, w.nodes[i].Host)
		w.did("partitioned node", "%s", w.nodes[i].Name)
	}
	w.Must(w.LAN.Partition(hosts...))
	return w.lose(func() error {
		// Of two sides of one size, either may win each address.
		if len(nodes) == len(w.nodes)/2 {
			clear(w.holders)
		}
		return w.LAN.Heal()
	}, nodes...)
}
