// Package manifest reads the objects that concern Berth from Kubernetes manifests, as
// kubectl would send them, and knows the line of each of their fields.
package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/config/document"
	"berthlb.io/berth/internal/config/legacy"
	"berthlb.io/berth/internal/config/yamltree"
	"berthlb.io/berth/internal/kube/object"
)

// Severity says whether a Finding makes the files invalid.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is an error or a warning at a line of a file.
type Finding struct {
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Severity Severity `json:"severity"`
	// Object is absent if the text could not be read as one.
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

// String has the form that editors and CI systems know from compilers.
func (f Finding) String() string {
	if f.Object == "" {
		return fmt.Sprintf("%s:%d: %s: %s", f.File, f.Line, f.Severity, f.Message)
	}
	return fmt.Sprintf("%s:%d: %s: %s: %s", f.File, f.Line, f.Severity, f.Object, f.Message)
}

// Compare orders findings by place.
func (f Finding) Compare(o Finding) int {
	return cmp.Or(cmp.Compare(f.File, o.File), cmp.Compare(f.Line, o.Line), cmp.Compare(f.Message, o.Message))
}

// Object is an API object, and where it is written.
type Object struct {
	object.Object
	Kind, File string
	// Bare is true for a ConfigMap that is made from a file which holds only the legacy text.
	Bare bool

	tree       *yaml.Node
	apiVersion string
	// crowded says that it shares a line with its separator, and foreign that it is the Object of a Foreign.
	crowded, foreign bool
}

// Speaker is the file of a static speaker. Its Object knows the lines, and holds no API object.
type Speaker struct {
	*Object
	Spec v1alpha1.StaticSpeaker
}

func (o *Object) String() string {
	if o.Object == nil {
		return o.Kind
	}
	name := o.GetName()
	if config.Quote(name) != `"`+name+`"` || name == "" {
		name = config.Quote(name)
	}
	return o.Kind + " " + name
}

// Line is where the object starts.
func (o *Object) Line() int { return o.tree.Line }

// Document returns what the object configures, or nil if it is of another kind.
func (o *Object) Document(installation string) *document.Object {
	offset := 0
	if _, text := o.legacyText(); isBlock(text) {
		offset = text.Line
	}
	return document.InFile(installation, o.Object, offset)
}

func (o *Object) legacyText() (key, text *yaml.Node) {
	_, data := yamltree.Field(o.tree, "data")
	return yamltree.Field(data, legacy.Key)
}

// isBlock reports whether a string is written after "|". Only then are its lines the file's lines.
func isBlock(text *yaml.Node) bool { return text != nil && text.Style == yaml.LiteralStyle }

// Findingf returns a Finding about the field or annotation at a path. An empty path is the whole object.
func (o *Object) Findingf(severity Severity, path, format string, args ...any) Finding {
	if _, value := o.entry(path); severity == Error && config.IsPlaceholder(value.Value) {
		format, args = "%s", []any{config.Unrendered}
	}
	return o.finding(severity, config.Place{Path: path}.Findingf(format, args...))
}

// finding finds the line of the file that f is about.
func (o *Object) finding(severity Severity, f config.Finding) Finding {
	result := Finding{File: o.File, Severity: severity, Object: o.String()}
	switch key, text := o.legacyText(); {
	case f.Line == 0:
		result.Line = o.locate(f.Path).Line
	case text == nil || isBlock(text):
		result.Line, f.Line = f.Line, 0
	default:
		result.Line, result.Message = key.Line, "in the text of data.config, "
	}
	result.Message += f.String()
	return result
}

var pathStep = regexp.MustCompile(`[^.\[\]]+`)

// locate returns the node at a path, or the nearest parent that the file has.
func (o *Object) locate(path string) *yaml.Node {
	at, _ := o.entry(path)
	return at
}

// entry is locate, and also returns the value that stands there.
func (o *Object) entry(path string) (at, node *yaml.Node) {
	steps := pathStep.FindAllString(path, -1)
	if strings.Contains(path, "/") {
		steps = []string{"metadata", "annotations", strings.TrimPrefix(path, "annotation ")}
	}
	at, node = o.tree, o.tree
	for _, step := range steps {
		key, value := yamltree.Field(node, step)
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			key, value = node.Content[i], yamltree.Resolve(node.Content[i])
		}
		if key == nil {
			break
		}
		at, node = key, value
	}
	return at, node
}
