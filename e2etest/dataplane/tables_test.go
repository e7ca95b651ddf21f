package dataplane_test

import (
	stdnet "net"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/dataplane/gateway"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/layer2/failover/protocol"
	"berthlb.io/berth/internal/layer2/message"
)

// It runs no speaker, only a speaker's start in a host's network.
func TestOtherRouteTablesReplaceTheOldOnes(t *testing.T) {
	t.Parallel()
	l := labtest.New(t)
	node, router := l.AddHost("node"), l.AddHost("router")
	start := func(class string, firstTable uint32) {
		l.Must(node.Do(func() error {
			link, err := stdnet.InterfaceByName(node.Link().Name)
			if err != nil {
				return err
			}
			var wants []gateway.Want
			for _, addr := range router.Link().Addrs() {
				via := protocol.Link{ID: message.LinkID(link.Index), Name: link.Name, Carrier: true}
				wants = append(wants, gateway.Want{Gateway: config.Gateway{Addr: addr}, Links: []gateway.Link{{Link: via}}, Certain: true})
			}
			set := gateway.NewSet(gateway.Settings{Class: class, Marks: host.DefaultMarks, FirstTable: firstTable}, func() {})
			defer set.Close()
			set.Sync(wants, time.Now())
			return nil
		}))
	}
	state := func() string {
		return l.Run(node, "sh", "-c", "ip rule; ip -6 rule; ip route show table all proto 177; ip -6 route show table all proto 177; cat /proc/sys/net/ipv4/conf/eth0/src_valid_mark")
	}
	stop := func(class string) {
		l.Must(node.Do(func() error {
			gateway.Remove(gateway.Settings{Class: class, Marks: host.DefaultMarks, FirstTable: 900000})
			return nil
		}))
	}

	untouched := state()
	for _, class := range []string{"", "blue"} {
		start(class, 177000)
		first := state()
		l.Must(labtest.Mentions(first, "lookup 177001", "table 177001"))
		start(class, 188000)
		l.Must(labtest.Expect("the node's state", state(), strings.ReplaceAll(first, "1770", "1880")))
		// Another installation on the node leaves them alone.
		second := state()
		stop("red")
		l.Must(labtest.Expect("the node's state", state(), second))
		stop(class)
		l.Must(labtest.Expect("the node's state", state(), untouched))
	}
}
