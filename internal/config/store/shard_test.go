package store

import (
	"encoding/json"
	"testing"

	"berthlb.io/berth/internal/config"
)

// A record that can be read resolves, and is the same when it has been stored again.
func FuzzStoredRecord(f *testing.F) {
	f.Add(`{"kind":"IPAddressPool","name":"lan","pool":{"addresses":["192.0.2.0/24","auto::10-auto::20"]}}`)
	f.Add(`{"kind":"BGPPeer","name":"top","peer":{"myASN":1,"peerASN":2,"peerAddress":"192.0.2.1","holdTime":"9s"},"hasPassword":true}`)
	f.Add(`{"kind":"BGPAdvertisement","name":"all","bgp":{"communities":["1:2","large:1:2:3"],"aggregationLength":24}}`)
	read := func(text string) (map[config.Ref]*config.Version, error) {
		sh := &shard{records: map[config.Ref]*config.Version{}}
		return sh.records, sh.read(text, true)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, _ := read(text)
		for ref, v := range records {
			written, err := json.Marshal(v.Record)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := read(string(written)); err != nil || again[ref] == nil || !again[ref].SameRecord(v) {
				t.Fatalf("%s is not read back: %v", written, err)
			}
			invalid := config.NewVersion(config.Definition{Ref: ref}, config.Notes{})
			config.Resolve(config.Input{Stored: records, Documents: []*config.Document{{Ref: ref, Versions: []*config.Version{invalid}}}})
		}
	})
}
