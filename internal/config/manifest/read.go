package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "sigs.k8s.io/yaml"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/config/legacy"
	"berthlb.io/berth/internal/config/yamltree"
)

// Set is what has been read from some files. They have one budget between them.
type Set struct {
	Objects  []*Object
	Speakers []*Speaker
	Foreign  []*Foreign
	// Findings is what the API server would refuse.
	Findings []Finding

	budget budget
	// take, if it is set, gets the objects of every kind, and the Set gets none.
	take func(*Object)
}

// Invalid reports whether any finding is an Error.
func Invalid(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}

// Read adds the objects of a file. It fails only if the file cannot be read.
func (s *Set) Read(file string, r io.Reader) error {
	data, err := readText(file, r)
	if err != nil {
		return err
	}
	// As for kubectl, a file is JSON if it parses as JSON. Flow-style YAML starts with a brace too.
	if text := string(data); isJSON(text) {
		s.addJSON(file, text)
	} else {
		s.addYAML(file, text)
	}
	return nil
}

// ReadAll returns every object of a file, of whatever kind, under the same budget as a Set.
func ReadAll(file string, r io.Reader) (objects []*unstructured.Unstructured, err error) {
	s := &Set{}
	s.take = func(o *Object) {
		u := &unstructured.Unstructured{}
		if data, ok := s.admit(o, 1); ok && u.UnmarshalJSON(data) == nil {
			objects = append(objects, u)
		} else if ok {
			s.fail(file, o.Line(), errors.New("this is no Kubernetes object; it needs apiVersion and kind"))
		}
	}
	if err := s.Read(file, r); err != nil {
		return nil, err
	}
	if len(s.Findings) > 0 {
		return nil, errors.New(s.Findings[0].String())
	}
	return objects, nil
}

func isJSON(text string) bool {
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func (s *Set) addJSON(file, text string) {
	for values := yamltree.NewJSON(text); !s.budget.exhausted; {
		value, line := values.Next()
		if value == "" {
			return
		}
		if err := s.budget.admitDocument(yamltree.EstimateJSON(value)); err != nil {
			s.fail(file, line, err)
			return
		}
		root := yamltree.ParseJSON(value, line)
		if s.take == nil && isLegacy(root) {
			s.addBareFile(file, text)
			return
		}
		s.add(&Object{File: file, tree: root}, nil)
	}
}

var (
	separator        = regexp.MustCompile(`^---[ \t]*(#.*)?\r?\n?$`)
	crowdedSeparator = regexp.MustCompile(`(?m)^---`)
)

// documents splits text as kubectl does, so that a syntax error in one document hides no other.
// It yields each with the number of lines before it.
func documents(text string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		start, end, offset, lines := 0, 0, 0, 0
		for line := range strings.Lines(text) {
			if lines++; strings.HasPrefix(line, "---") && separator.MatchString(line) {
				if !yield(text[start:end], offset) {
					return
				}
				start, offset = end+len(line), lines
			}
			end += len(line)
		}
		yield(text[start:], offset)
	}
}

func (s *Set) addYAML(file, text string) {
	for doc, offset := range documents(text) {
		if s.budget.exhausted {
			return
		}
		if err := s.budget.admitDocument(yamltree.Estimate(doc)); err != nil {
			s.fail(file, offset+1, err)
			return
		}
		roots, err := yamltree.Parse(doc, offset)
		if s.take == nil && (len(roots) == 1 && isLegacy(roots[0]) || err != nil && legacySection.MatchString(doc)) {
			s.addBareFile(file, text)
			return
		}
		objects, findings := len(s.Objects), len(s.Findings)
		if err != nil {
			s.fail(file, offset+1, err)
		}
		crowded := strings.Contains(doc, "---") && crowdedSeparator.MatchString(doc)
		for i, root := range roots {
			s.add(&Object{File: file, tree: yamltree.Resolve(root), crowded: crowded || i > 0}, nil)
		}
		if Invalid(s.Findings[findings:]) && !s.budget.exhausted {
			if cause := hiddenCause(doc, offset, err == nil); cause != nil {
				s.Objects, s.Findings = s.Objects[:objects], s.Findings[:findings]
				s.fail(file, 0, cause)
			}
		}
	}
}

// fail reports text that cannot be read as an object. Line applies if the error has none.
func (s *Set) fail(file string, line int, err error) {
	f := config.FindingOf(err)
	line, f.Line = cmp.Or(f.Line, line), 0
	s.Findings = append(s.Findings, Finding{File: file, Line: line, Severity: Error, Message: f.String()})
}

// add decodes an object, or the items of a list, and skips kinds that do not concern Berth.
// List is the list that o is an item of, or nil.
func (s *Set) add(o, list *Object) {
	o.apiVersion, o.Kind = scalar(o.tree, "apiVersion"), scalar(o.tree, "kind")
	if list != nil && o.apiVersion == "" && o.Kind == "" {
		// In a list from the API server, only the list has these fields.
		o.apiVersion, o.Kind = list.apiVersion, strings.TrimSuffix(list.Kind, "List")
	}
	if _, items := yamltree.Field(o.tree, "items"); strings.HasSuffix(o.Kind, "List") && items != nil {
		s.addItems(o, items)
		return
	}
	if s.take != nil {
		if o.tree.ShortTag() != "!!null" {
			s.take(o)
		}
		return
	}
	if s.addForeign(o) || s.addInline(o) {
		return
	}
	switch blank, err := constructorOf(o.apiVersion, o.Kind); {
	case err != nil:
		s.fail(o.File, o.locate(config.FindingOf(err).Path).Line, err)
	case blank != nil:
		o.Object = blank()
		s.addObject(o)
	case o.Kind == v1alpha1.KindStaticSpeaker:
		speaker := &Speaker{Object: o}
		if data, ok := s.admit(o, configurationWeight); ok && s.note(unmarshal(o, data, &speaker.Spec)) {
			s.Speakers = append(s.Speakers, speaker)
		}
	}
}

// note keeps the findings of a decoder, and passes on whether its result is usable.
func (s *Set) note(findings []Finding, usable bool) bool {
	s.Findings = append(s.Findings, findings...)
	return usable
}

// admit returns an object's JSON form, or reports why there is none. The weight is that of admitObject.
func (s *Set) admit(o *Object, weight int) (data []byte, ok bool) {
	err := s.budget.admitObject(weight, o.tree)
	if err == nil && o.crowded {
		err = errors.New("kubectl takes a document only after a line that has --- and nothing else")
	}
	if err != nil {
		s.fail(o.File, o.Line(), err)
		return nil, false
	}
	// This is kubectl's library, for which yes and no are booleans. Its errors quote values, which may be passwords.
	if data, err = kubeyaml.YAMLToJSON(yamltree.Flow(o.tree, o.Line())); err != nil {
		s.fail(o.File, o.Line(), errors.New("it has no JSON form, so kubectl cannot send it; put values that start with a symbol, such as { or !, in quotes"))
	}
	return data, err == nil
}

func (s *Set) addObject(o *Object) {
	weight := 1
	if configuring[o.Kind] != nil {
		weight = configurationWeight
	}
	before := s.budget.spent.Values
	if data, ok := s.admit(o, weight); !ok || !s.note(o.decode(data)) {
		return
	}
	if cm, isConfigMap := o.Object.(*corev1.ConfigMap); isConfigMap {
		switch _, labelled := cm.Labels[v1alpha1.LabelConfig]; {
		case labelled || LooksLegacy(cm) || cm.Name == defaultConfigMap:
			if !s.admitLegacy(o.File, o.Line(), cm.Data[legacy.Key]) {
				return
			}
		case isKubeVIP(cm):
			s.Foreign = append(s.Foreign, &Foreign{Object: o, KubeVIP: cm.Data})
			return
		default:
			s.budget.spent.Values = min(s.budget.spent.Values, before+o.shrink(cm))
		}
	}
	s.Objects = append(s.Objects, o)
}

func (s *Set) addItems(list *Object, items *yaml.Node) {
	if err := s.budget.admitList(items); err != nil {
		s.fail(list.File, list.Line(), err)
		return
	}
	for _, item := range items.Content {
		if !s.budget.exhausted {
			s.add(&Object{File: list.File, tree: yamltree.Resolve(item), crowded: list.crowded}, list)
		}
	}
}

func scalar(mapping *yaml.Node, name string) string {
	if _, value := yamltree.Field(mapping, name); value != nil {
		return value.Value
	}
	return ""
}
