package v1alpha1

import (
	"net/netip"
	"strings"
	"time"
)

const (
	// HoldersConfigMap says which node had each layer-2 address under MetalLB, for Berth's first speakers.
	// MetalLB deletes any ServiceL2Status that it disagrees with, but has no right to write a ConfigMap.
	// Each key is a node, and its value has one address on each line.
	HoldersConfigMap = "berth-migration-holders"
	// HoldersLifetime is how long after its creation that ConfigMap counts.
	HoldersLifetime = time.Hour
)

// ParseHolders returns the node of each address in the data of HoldersConfigMap. It skips what is no address.
func ParseHolders(data map[string]string) map[netip.Addr]string {
	holders := map[netip.Addr]string{}
	for node, text := range data {
		for word := range strings.FieldsSeq(text) {
			if addr, err := netip.ParseAddr(word); err == nil && addr.Zone() == "" {
				holders[addr] = node
			}
		}
	}
	return holders
}
