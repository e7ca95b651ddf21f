package addressfiles

import (
	"path/filepath"
	"testing"

	"berthlb.io/berth/api/v1alpha1"
)

func FuzzCheck(f *testing.F) {
	f.Add("2001:db8::1", "IP", "kafka", int32(9094))
	f.Add("broker.example.com", "Hostname", "port-53-udp", int32(53))
	f.Fuzz(func(t *testing.T, address, kind, port string, number int32) {
		if Check([]v1alpha1.IngressAddress{{Address: address, AddressType: v1alpha1.AddressType(kind), Ports: map[string]int32{port: number}}}) != nil {
			return
		}
		const maxFileName = 255
		for _, name := range []string{address, port} {
			if !filepath.IsLocal(name) || filepath.Base(name) != name || name[0] == '.' || len(name) > maxFileName {
				t.Errorf("%q is no name for a file", name)
			}
		}
	})
}
