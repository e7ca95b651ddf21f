package yamltree_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"go.yaml.in/yaml/v3"

	"berthlb.io/berth/internal/config/yamltree"
)

// outline lists a tree's kinds and texts, with its aliases written out.
func outline(n *yaml.Node) (words []string) {
	switch n = yamltree.Resolve(n); {
	case n.Kind != yaml.ScalarNode:
		words = []string{map[yaml.Kind]string{yaml.MappingNode: "{", yaml.SequenceNode: "["}[n.Kind]}
	case n.Style == 0 && n.Value == "":
		return []string{"=null"}
	default:
		return []string{"=" + n.Value}
	}
	for _, child := range n.Content {
		words = append(words, outline(child)...)
	}
	return append(words, "end")
}

func written(n *yaml.Node) int {
	values := 1
	for _, child := range n.Content {
		values += written(child)
	}
	return values
}

func FuzzYAML(f *testing.F) {
	f.Add("a: &x [1, 'b', {c: ~}]\nd: *x\ne: |\n  text\n? f\n: !!str 1\n---\n- - g\n-\n")
	f.Fuzz(func(t *testing.T, text string) {
		roots, _ := yamltree.Parse(text, 0) // A text with an error has none.
		for _, root := range roots {
			if values, estimate := written(root), yamltree.Estimate(text); values > 3*estimate {
				t.Errorf("it has %d values, and the estimate is %d", values, estimate)
			}
			if _, err := yamltree.Measure(root); err != nil {
				continue
			}
			flow := string(yamltree.Flow(root, 1))
			if again, err := yamltree.Parse(flow, 0); err != nil || len(again) != 1 || !reflect.DeepEqual(outline(again[0]), outline(root)) {
				t.Errorf("it is written as %q: %v", flow, err)
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1, -2.5e3, null, true, "\/\ud83d\ude00"],` + "\n" + `"b": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) {
			return
		}
		value, line := yamltree.NewJSON(text).Next()
		root := yamltree.ParseJSON(value, line)
		if values, estimate := written(root), yamltree.EstimateJSON(value); values > estimate {
			t.Errorf("it has %d values, and the estimate is %d", values, estimate)
		}
		if _, err := yamltree.Measure(root); err != nil {
			return
		}
		flow := string(yamltree.Flow(root, line))
		if again, err := yamltree.Parse(flow, 0); err != nil || len(again) != 1 || !reflect.DeepEqual(outline(again[0]), outline(root)) {
			t.Errorf("it is written as %q: %v", flow, err)
		}
	})
}
