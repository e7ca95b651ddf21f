package convert

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"berthlb.io/berth/internal/config"
)

// maxLinks keeps a list of links short enough to read.
const maxLinks = 32

var (
	// vlanDot is a dot that its author hardly meant as a wildcard, as in eth0.100.
	vlanDot     = regexp.MustCompile(`(\d)\.(\d)`)
	endsInDigit = regexp.MustCompile(`\d$`)
)

// links returns the names that Cilium's regular expressions stand for. It returns none, which
// means every link, if they cannot all be listed.
func (c *converter) links(patterns []string) (links []string) {
	listed := true
	for i, pattern := range patterns {
		path := fmt.Sprintf("spec.interfaces[%d]", i)
		names, whole, err := namesOf(pattern)
		if err != nil {
			c.failf(path, "%s: not a regular expression", config.Quote(pattern))
			continue
		}
		if len(names) == 0 {
			listed = false
			c.warnf(path, "%s: Berth takes names, and no regular expressions. The advertisement gets no interfaces, so it allows every link; list the names there", config.Quote(pattern))
		} else if !whole {
			c.warnf(path, "%s: it becomes %s; add any longer name that it matched too", config.Quote(pattern), strings.Join(names, ", "))
		}
		links = append(links, names...)
	}
	if !listed {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(links)))
}

// namesOf lists the names that an expression stands for, if it can. Whole says that it matches no longer ones.
func namesOf(pattern string) (names []string, whole bool, err error) {
	re, err := syntax.Parse(vlanDot.ReplaceAllString(pattern, `$1\.$2`), syntax.Perl)
	if err != nil {
		return nil, false, err
	}
	whole = true
	for _, text := range matches(re) {
		name := strings.Trim(text, "^$")
		// An anchor in the wrong place matches nothing, and an expression such as ^enp is only the start of names.
		if matched, _ := regexp.MatchString(pattern, name); !matched || name == "" || !strings.HasSuffix(text, "$") && !endsInDigit.MatchString(text) {
			return nil, false, nil
		}
		names, whole = append(names, name), whole && strings.HasPrefix(text, "^") && strings.HasSuffix(text, "$")
	}
	return names, whole, nil
}

// matches returns every text that an expression matches, with ^ and $ for its anchors. It returns nil if they are too many.
func matches(re *syntax.Regexp) (all []string) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpBeginText:
		return []string{"^"}
	case syntax.OpEndText:
		return []string{"$"}
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase == 0 {
			return []string{string(re.Rune)}
		}
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			for r := span[0]; r <= span[1] && len(all) <= maxLinks; r++ {
				all = append(all, string(r))
			}
		}
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpQuest:
		for _, sub := range re.Sub {
			some := matches(sub)
			if some == nil {
				return nil
			}
			all = append(all, some...)
		}
		if re.Op == syntax.OpQuest {
			all = append(all, "")
		}
	case syntax.OpConcat:
		all = []string{""}
		for _, sub := range re.Sub {
			if all = product(all, matches(sub)); len(all) > maxLinks {
				break
			}
		}
	default:
	}
	if len(all) > maxLinks {
		return nil
	}
	return all
}

func product(starts, ends []string) (all []string) {
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, start+end)
		}
	}
	return all
}
