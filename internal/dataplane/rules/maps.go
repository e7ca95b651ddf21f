package rules

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"

	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// part is one value in a key, or the value of a map.
type part uint8

const (
	noPart part = iota
	linkPart
	addrPart
	// prefixPart makes a set of intervals.
	prefixPart
	protocolPart
	portPart
	idPart
	bucketPart
	// markPart is a path's mark, and pathPart a jump to its chain.
	markPart
	pathPart
)

type layout struct {
	name  string
	key   []part
	value part
}

var layouts = [steering.Maps]layout{
	steering.Addresses:   {"addresses", []part{linkPart, addrPart}, noPart},
	steering.Ports:       {"ports", []part{linkPart, addrPart, protocolPart, portPart}, idPart},
	steering.ByClient:    {"tables_by_client", []part{idPart}, noPart},
	steering.Ask:         {"buckets_ask", []part{idPart, bucketPart}, idPart},
	steering.Pass:        {"buckets_pass", []part{idPart, bucketPart}, idPart},
	steering.Open:        {"buckets_open", []part{idPart, bucketPart}, idPart},
	steering.SearchStart: {"search_start", []part{idPart}, idPart},
	steering.SearchNext:  {"search_next", []part{idPart}, idPart},
	steering.SweepStart:  {"sweep_start", []part{linkPart}, idPart},
	steering.SweepNext:   {"sweep_next", []part{linkPart}, idPart},
	steering.NextHops:    {"next_hops", []part{linkPart, idPart}, addrPart},
	steering.Senders:     {"senders", []part{linkPart, addrPart}, noPart},
	steering.Slices:      {"slices", []part{linkPart, addrPart, portPart}, idPart},

	steering.Links:        {"links", []part{linkPart}, noPart},
	steering.Own:          {"own", []part{addrPart}, noPart},
	steering.Pooled:       {"pooled", []part{prefixPart}, noPart},
	steering.PingTarget:   {"ping_target", []part{protocolPart}, addrPart},
	steering.Hosted:       {"hosted", []part{addrPart}, noPart},
	steering.Announced:    {"announced", []part{addrPart}, noPart},
	steering.Held:         {"held", []part{addrPart}, noPart},
	steering.OpenPorts:    {"open_ports", []part{addrPart, protocolPart, portPart}, noPart},
	steering.Paths:        {"paths", []part{markPart}, pathPart},
	steering.PathLinks:    {"path_links", []part{linkPart, markPart}, noPart},
	steering.StrictLinks:  {"strict_links", []part{linkPart}, noPart},
	steering.Arrivals:     {"arrivals", []part{linkPart, addrPart}, pathPart},
	steering.Sources:      {"sources", []part{addrPart}, pathPart},
	steering.Inside:       {"inside", []part{addrPart}, noPart},
	steering.InsideRanges: {"inside_ranges", []part{prefixPart}, noPart},
	steering.PodSource:    {"pod_source", []part{addrPart}, addrPart},
	steering.PodFirstPort: {"pod_first_port", []part{addrPart}, portPart},
	steering.PodLastPort:  {"pod_last_port", []part{addrPart}, portPart},
	steering.PodPath:      {"pod_path", []part{addrPart}, pathPart},
	steering.Subnets:      {"subnets", []part{prefixPart}, idPart},
	steering.PodBypass:    {"pod_bypass", []part{addrPart, idPart}, noPart},
}

func (p part) datatype(f iprange.Family) nftables.SetDatatype {
	addr := [2]nftables.SetDatatype{nftables.TypeIPAddr, nftables.TypeIP6Addr}[f]
	return [...]nftables.SetDatatype{
		linkPart: nftables.TypeIFIndex, addrPart: addr, prefixPart: addr, protocolPart: nftables.TypeInetProto, portPart: nftables.TypeInetService,
		idPart: nftables.TypeClassID, bucketPart: nftables.TypeMark, markPart: nftables.TypeMark, pathPart: nftables.TypeVerdict,
	}[p]
}

func newMap(t *nftables.Table, f iprange.Family, m steering.Map) *nftables.Set {
	l := layouts[m]
	var types []nftables.SetDatatype
	for _, p := range l.key {
		types = append(types, p.datatype(f))
	}
	s := &nftables.Set{Table: t, Name: l.name, KeyType: types[0], IsMap: l.value != noPart, DataType: l.value.datatype(f), Interval: l.key[0] == prefixPart}
	switch {
	case len(types) > 1:
		s.KeyType = nftables.MustConcatSetType(types...)
	case l.key[0] == addrPart || l.key[0] == prefixPart:
		s.KeyByteOrder = binaryutil.BigEndian
	default:
		s.KeyByteOrder = binaryutil.NativeEndian
	}
	return s
}

// appendID writes an ID as a packet's priority. A queue looks at the lowest four bits of that, and at a
// class of the same number. So those bits are 0, and the highest is set to stay clear of the usual classes.
func appendID(b []byte, id steering.ID) []byte {
	return binary.NativeEndian.AppendUint32(b, 1<<31|uint32(id)<<4)
}

// canary returns an entry that no packet matches. Its absence shows that the map has been flushed.
func canary(f iprange.Family, m steering.Map) steering.Entry {
	addr := steering.Nowhere[f].Addr()
	return steering.Entry{Key: steering.Key{Map: m, Family: f, Addr: addr, Bits: uint8(addr.BitLen())}, ToAddr: addr}
}

// appendPart writes one part of a key. The parts of a longer key are each padded to a register.
func appendPart(b []byte, p part, k steering.Key, marks host.Marks) []byte {
	switch p {
	case linkPart:
		return binary.NativeEndian.AppendUint32(b, uint32(k.Link))
	case addrPart, prefixPart:
		return append(b, k.Addr.AsSlice()...)
	case protocolPart:
		return append(b, byte(k.Port.Protocol))
	case portPart:
		return binary.BigEndian.AppendUint16(b, k.Port.Number)
	case idPart:
		return appendID(b, k.ID)
	case bucketPart:
		return binary.NativeEndian.AppendUint32(b, uint32(k.Bucket))
	case markPart:
		return binary.NativeEndian.AppendUint32(b, marks.Of(k.ID))
	case noPart, pathPart:
	}
	return b
}

// appendKey adds the element of a key, without its value. A prefix is two elements: its start, and the address after its end.
func appendKey(elements []nftables.SetElement, k steering.Key, marks host.Marks) []nftables.SetElement {
	var key []byte
	parts := layouts[k.Map].key
	for _, p := range parts {
		key = appendPart(key, p, k, marks)
		for len(parts) > 1 && len(key)%4 != 0 {
			key = append(key, 0)
		}
	}
	if elements = append(elements, nftables.SetElement{Key: key}); parts[0] == prefixPart {
		end := iprange.FromPrefix(netip.PrefixFrom(k.Addr, int(k.Bits))).Last.Next()
		elements = append(elements, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
	}
	return elements
}

// appendEntry is appendKey with the value.
func appendEntry(elements []nftables.SetElement, e steering.Entry, marks host.Marks) []nftables.SetElement {
	first := len(elements)
	elements = appendKey(elements, e.Key, marks)
	switch element, value := &elements[first], layouts[e.Map].value; {
	case value != pathPart:
		element.Val = appendPart(nil, value, steering.Key{ID: e.To, Addr: e.ToAddr, Port: steering.Port{Number: e.ToPort}}, marks)
	case e.To == 0:
		element.VerdictData = &expr.Verdict{Kind: expr.VerdictContinue}
	default:
		element.VerdictData = &expr.Verdict{Kind: expr.VerdictJump, Chain: pathChain(e.To)}
	}
	return elements
}
