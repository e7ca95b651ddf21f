package steering

import (
	"net/netip"

	"berthlb.io/berth/internal/iprange"
)

// Map is one of the kernel's lookup tables. The rules that read them never change.
type Map uint8

// The maps, with their keys and values.
const (
	Addresses   Map = iota // link and address
	Ports                  // link, address and port: a table
	ByClient               // a table whose buckets go by the client's address alone
	Ask                    // table and bucket: the first node, which is another
	Pass                   // table and bucket: the node that takes new flows, where this one is first and does not
	Open                   // table and bucket: the second node, where this one is first and takes new flows
	SearchStart            // table: a node
	SearchNext             // table: a node
	SweepStart             // link: a node
	SweepNext              // link: a node
	NextHops               // link and node: its address
	Senders                // link and address, which Pods send from
	Slices                 // link, address and the first port of a slice: the node that sends from those ports

	// Package host fills the rest.

	Links        // a link to the network
	Own          // an address of this node
	Pooled       // a range in which a Service may get an address
	PingTarget   // ICMP's protocol number: an address of this node
	Hosted       // an address that an advertisement covers
	Announced    // one that some node announces
	Held         // one that this node answers for, also to its own Pods
	OpenPorts    // address and port, of a Service that has endpoints
	Paths        // a path's number: the path
	PathLinks    // link and a path's number
	StrictLinks  // a path's link that has strict rp_filter
	Arrivals     // link and address: the path by which its replies leave
	Sources      // address: that path
	Inside       // the address of a Pod or a node
	InsideRanges // a node's range for Pods
	PodSource    // a Pod's address: the one that it sends from
	PodFirstPort // a Pod's address: a port
	PodLastPort  // a Pod's address: a port
	PodPath      // a Pod's address: the path by which its connections leave
	Subnets      // a subnet of the node: its link, as an ID
	PodBypass    // a Pod's address and such an ID, of a link that its path does not go by
	Maps
)

// LinkIndex is a link's interface index.
type LinkIndex uint32

// ID stands for a node, a table of buckets or a path. It is never 0.
type ID uint32

// Protocol is an IP protocol number.
type Protocol uint8

// The protocols of Services.
const (
	TCP  Protocol = 6
	UDP  Protocol = 17
	SCTP Protocol = 132
)

// ICMP has its protocol numbers, by iprange.Family.
var ICMP = [2]Protocol{1, 58}

// Nowhere has ranges that no packet has, by iprange.Family (RFC 1112, section 4; RFC 6666). Each Map has a canary in them, which no range may overlap.
var Nowhere = [2]netip.Prefix{netip.MustParsePrefix("255.255.255.0/24"), netip.MustParsePrefix("100::/64")}

// SliceSize is how many source ports of an address one node sends from. Slices begin at its multiples.
const SliceSize = 1024

// Port is a port of a Service.
type Port struct {
	Protocol Protocol
	Number   uint16
}

// Key is what an Entry is looked up by. Only the fields that its Map names are set.
type Key struct {
	Map    Map
	Family iprange.Family
	Link   LinkIndex
	Addr   netip.Addr
	Port   Port
	ID     ID
	Bucket uint16
	// Bits makes Addr a prefix.
	Bits uint8
}

// Entry is an element of a Map.
type Entry struct {
	Key
	To     ID
	ToPort uint16
	ToAddr netip.Addr
}

// Edit is a change to the maps, which must be made at once. The removals come first.
type Edit struct {
	Remove []Key
	Add    []Entry
}

// Spec is what steering needs of a Service's spec. A Service without Ports is not steered.
type Spec struct {
	Ports []NamedPort
	// ByClient is true under sessionAffinity ClientIP.
	ByClient bool
}

// NamedPort has the name by which EndpointSlices list the port.
type NamedPort struct {
	Port
	Name string
}
