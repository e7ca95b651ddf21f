package staticfile_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"berthlb.io/berth/internal/config/staticfile"
)

const (
	header = "apiVersion: berthlb.io/v1alpha1\nkind: StaticSpeaker\n"
	one    = header + "addresses: [192.0.2.1]\n"
	router = "myASN: 1, peerASN: 2, peerAddress: 192.0.2.254"
)

func TestDefaults(t *testing.T) {
	want := &staticfile.Config{
		Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}, KeyFile: "/etc/berth/key",
		Health: staticfile.Health{URL: "https://127.0.0.1:6443/readyz", Interval: 500 * time.Millisecond, Timeout: time.Second, Failures: 3},
	}
	plain := header + "addresses: ['2001:DB8:0::1', ' 192.0.2.1', 192.0.2.1]\n"
	for _, text := range []string{plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "---\n" + plain + "layer2: {}\n---\n"} {
		got, findings := staticfile.Parse("f", "/etc/berth", []byte(text))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(*want, "Model"), cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{})); diff != "" || len(findings) > 0 {
			t.Errorf("%q: %v\n%s", text, findings, diff)
		}
	}
}

func TestBGP(t *testing.T) {
	c, findings := staticfile.Parse("f", "/", []byte(one+"bgp: {localPref: 7, bfd: {receiveInterval: 50}, peers: [{"+router+", password: sesame}]}"))
	if c == nil {
		t.Fatal(findings)
	}
	peer, pool := c.Model.Peers[0], c.Model.Announcing(c.Addresses[0])
	if peer.Port != 179 || peer.Password != "sesame" || peer.BFD.ReceiveInterval != 50*time.Millisecond || pool.BGP[0].LocalPref != 7 || len(pool.L2) > 0 || len(c.Files()) > 0 {
		t.Errorf("got %+v in %+v", peer, pool)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "f:1: error: the file must hold one document",
		"addresses: [192.0.2.1]":   "kind: StaticSpeaker",
		one + "---\n" + one:        "must hold one document",
		"kind: StaticSpeaker":      "StaticSpeaker is in berthlb.io/v1alpha1",
		header:                     "addresses: there are 0",
		header + "addresses: a":    "f:3: error: StaticSpeaker: addresses: expected a list",
		one + "adresses: []":       "f:4: error: StaticSpeaker: adresses: no such field",
		one + "addresses: [':::']": "is there twice",

		header + "addresses:\n- 192.0.2.1\n- 192.0.2.0/24":               `f:5: error: StaticSpeaker: addresses[1]: "192.0.2.0/24": a single address`,
		header + "addresses: [DHCP]":                                     `addresses[0]: "DHCP": only a cluster's IPAddressPool`,
		header + "addresses: ['auto::1:53']":                             "from the network; write a fixed address",
		header + "addresses: [127.0.0.1]":                                "loopback",
		header + "addresses: [" + strings.Repeat("192.0.2.1,", 65) + "]": "there are 65",

		one + "health: {url: 'localhost:6443'}":                 "health.url: write https://",
		one + "health: {url: 'ftp://me:sesame@a'}":              "health.url: write https://",
		one + "health: {url: 'https://192.0.2.1:6443/readyz'}":  "must ask this node",
		one + "health: {url: 'tcp://127.0.0.1:1', certFile: a}": "needs an https URL",
		one + "health: {keyFile: a}":                            "set certFile too",
		one + "health: {interval: '5'}":                         `health.interval: "5": write a duration`,
		one + "health: {failures: -1}":                          "health.failures: -1",

		one + "layer2: {nodes: [{name: A, address: 192.0.2.2}]}":                                    "layer2.nodes[0].name",
		one + "layer2: {nodes: [{name: a, address: 192.0.2.1}]}":                                    "not be announced",
		one + "layer2: {nodes: [{name: a, address: 192.0.2.2}, {name: b, address: '2001:db8::2'}]}": "use an IPv4 address",

		one + "layer2: {}\nbgp: {peers: [{" + router + "}]}":                     "not both",
		one + "bgp: {peers: []}":                                                 "at least one router",
		one + "bgp:\n  peers:\n  - myASN: 1\n    peerASN: 2\n    peerAddress: x": `f:8: error: StaticSpeaker: bgp.peers[0].peerAddress: "x"`,
		one + "bgp: {peers: [{myASN: 1, dynamicASN: any, interface: a}]}":        "write internal or external",
		one + "bgp: {peers: [{" + router + ", passwordSecret: {name: a}}]}":      "set password",
		one + "bgp: {peers: [{" + router + ", bfdProfile: a}]}":                  "set bgp.bfd",
		one + "bgp: {peers: [{" + router + ", password: open,sesame}]}":          "if the password has a comma",
		one + "bgp: {bfd: {receiveInterval: 1}, peers: [{" + router + "}]}":      "bgp.bfd.receiveInterval",
		one + "bgp: {peers: [{" + router + ", enableGracefulRestart: true}]}":    "remove this",
		one + "bgp: {communities: [x], peers: [{" + router + "}]}":               "bgp.communities[0]",
	} {
		c, findings := staticfile.Parse("f", "/", []byte(text))
		if got := fmt.Sprint(findings); c != nil || !strings.Contains(got, want) || strings.Contains(got, "sesame") {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestKeys(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff0123456789abcdef\r\n\n fedcba9876543210": "2 <nil>",
		" \n":                     "0 it is empty",
		"0123456789abcdef\nshort": "0 key 2: the gossip key has 5 bytes",
	} {
		ring, err := staticfile.ParseKeys([]byte(text))
		if got := fmt.Sprint(len(ring), " ", err); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestThePodMountsWhatTheFileNamesAndNoMore(t *testing.T) {
	c, _ := staticfile.Parse("f", "/etc/berth", []byte(one+"health: {certFile: /etc/kubernetes/pki/probe.pem}"))
	var got []string
	for _, v := range staticfile.Pod("image", staticfile.DefaultPath, c.Files(), nil).Spec.Volumes {
		if v.EmptyDir == nil {
			got = append(got, v.HostPath.Path)
		}
	}
	if diff := cmp.Diff([]string{"/etc/berth", "/etc/kubernetes/pki/probe.pem"}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(one + "health: {url: 'tcp://127.0.0.1:1'}\nlayer2: {interfaces: [a], nodes: [{name: a, address: 192.0.2.2}]}")
	f.Add(one + "bgp: {bfd: {}, communities: ['1:2'], peers: [{" + router + "}]}")
	f.Fuzz(func(t *testing.T, text string) {
		c, findings := staticfile.Parse("f", "/", []byte(text))
		if c == nil && len(findings) == 0 || c != nil && c.Model.Announcing(c.Addresses[0]) == nil {
			t.Errorf("got %+v with %v", c, findings)
		}
	})
}

func FuzzParseKeys(f *testing.F) {
	f.Add("\ufeff" + strings.Repeat("a", 44) + "\r\n\n" + strings.Repeat("b", 44))
	f.Fuzz(func(t *testing.T, text string) {
		ring, err := staticfile.ParseKeys([]byte(text))
		// Nodes must agree on the keys whatever editor has saved the file.
		windows, _ := staticfile.ParseKeys([]byte(strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"))
		if (err == nil) != (len(ring) > 0) || !reflect.DeepEqual(ring, windows) {
			t.Errorf("got %d keys, and %d with CRLF: %v", len(ring), len(windows), err)
		}
	})
}
