package prefix

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
)

var pool = config.Ref{Kind: config.KindPool, Name: "lan"}

// prefixOf takes a letter for a global prefix, or u for a unique local one.
func prefixOf(letter byte) netip.Prefix {
	if letter == 'u' {
		return netip.MustParsePrefix("fd00::/64")
	}
	return netip.MustParsePrefix(fmt.Sprintf("2001:db8:%c::/64", letter))
}

// prefixesOf takes letters, the current one first.
func prefixesOf(letters string) (p config.Prefixes) {
	for i := range len(letters) {
		if i == 0 {
			p.Current = prefixOf(letters[i])
		} else {
			p.Retired = append(p.Retired, prefixOf(letters[i]))
		}
	}
	return p
}

func modelOf(had string, allowed ...string) *config.Model {
	in := config.Input{Prefixes: map[config.Ref]config.Prefixes{pool: prefixesOf(had)}}
	for _, d := range []config.Definition{
		{Ref: pool, Pool: &config.PoolSpec{IPAddressPoolSpec: v1beta1.IPAddressPoolSpec{Addresses: []string{"auto::1:0/112"}}}},
		{Ref: config.Ref{Kind: config.KindL2Advertisement, Name: "lan"}, L2: &v1beta1.L2AdvertisementSpec{Interfaces: []string{"eth0"}}},
		{Ref: config.Ref{Kind: config.KindPolicy, Name: "lan"}, Policy: &v1alpha1.PoolPolicySpec{IPAddressPools: []string{"lan"}, Prefixes: allowed}},
	} {
		in.Documents = append(in.Documents, &config.Document{Ref: d.Ref, Versions: []*config.Version{config.NewVersion(d, config.Notes{})}})
	}
	return config.Resolve(in)
}

// nodesOf takes nodes apart at commas. Each prefix is a letter after its state: + advertised, = configured,
// - deprecated, or * advertised on another link.
func nodesOf(text string) (nodes []Node) {
	for node := range strings.SplitSeq(text, ",") {
		var n Node
		for word := range strings.FieldsSeq(node) {
			state := strings.IndexByte("+=-*", word[0])
			n.Prefixes = append(n.Prefixes, v1alpha1.LinkPrefix{Link: fmt.Sprint("eth", state/3), Prefix: prefixOf(word[1]).String(), State: states[state%3]})
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func TestChoose(t *testing.T) {
	for _, row := range []struct {
		why, had, nodes, want string
		allowed               []string
	}{
		{"the lowest of several", "", "+b +a, +b +a", "a", nil},
		{"not a local one", "", "+u, +u", "", nil},
		{"not one of another link", "", "*a +b", "b", nil},
		{"not a deprecated one", "", "-a", "", nil},
		{"a policy narrows", "a", "+a +b", "b", []string{"2001:db8:b::/48"}},
		{"a policy allows a local one", "", "+a +u", "u", []string{"fd00::/8"}},
		{"a further one changes nothing", "b", "+a +b, +a +b", "b", nil},
		{"an overlap", "a", "-a +b, -a +b", "ba", nil},
		{"its end", "ba", "+b, +b, +b -a", "b", nil},
		{"no overlap", "a", "+b, +b", "b", nil},
		{"one node is ahead", "a", "-a +b, +a, +a", "a", nil},
		{"half are ahead", "a", "-a +b, +a", "a", nil},
		{"one node is behind", "a", "-a +b, -a +b, +a", "ba", nil},
		{"the router's word goes first", "a", "=a +b", "ba", nil},
		{"no router", "a", "-a =b", "ba", nil},
		{"nothing better", "a", "-a, -a", "a", nil},
		{"silence", "ab", ",", "ab", nil},
		{"silent nodes do not count", "a", "+b,,", "b", nil},
		{"few are kept", "abcd", "+e -a -b -c -d", "eabc", nil},
	} {
		if got := Choose(modelOf(row.had, row.allowed...).Pool("lan"), nodesOf(row.nodes)); !got.Equal(prefixesOf(row.want)) {
			t.Errorf("%s: got %v, want %s", row.why, got, row.want)
		}
	}
}

func TestAMomentsDisagreementChangesNothing(t *testing.T) {
	var f Follower
	model, now := modelOf("a"), time.Unix(0, 0)
	for i, step := range []struct {
		nodes, want string
	}{{"+a", ""}, {"+b", ""}, {"+a", ""}, {"+b", ""}, {"+b", ""}, {"+b", "b"}} {
		changed, next := f.Follow(model, nodesOf(step.nodes), now)
		if !changed[pool].Equal(prefixesOf(step.want)) || next.IsZero() != (step.nodes == "+a" || step.want != "") {
			t.Fatalf("step %d: got %v, and again at %v", i, changed, next)
		}
		now = now.Add(Hold / 2)
	}
	if changed, _ := new(Follower).Follow(model, nodesOf("+b"), now); !changed[pool].Equal(prefixesOf("b")) {
		t.Errorf("a new leader has %v", changed)
	}
}

// FuzzChoose requires that no text in two nodes' reports gives a pool a prefix that it may not follow, or keeps it moving.
func FuzzChoose(f *testing.F) {
	f.Add("2001:db8:b::1/64", string(v1alpha1.PrefixAdvertised), "2001:db8:a::/64", string(v1alpha1.PrefixDeprecated))
	f.Add("::ffff:192.0.2.0/64", string(v1alpha1.PrefixConfigured), "fd00::/64", string(v1alpha1.PrefixAdvertised))
	model := modelOf("a")
	f.Fuzz(func(t *testing.T, first, firstState, second, secondState string) {
		seen := []v1alpha1.LinkPrefix{
			{Link: "eth0", Prefix: first, State: v1alpha1.PrefixState(firstState)}, {Link: "eth0", Prefix: second, State: v1alpha1.PrefixState(secondState)},
		}
		p, nodes := *model.Pool(pool.Name), []Node{{Prefixes: seen}, {Prefixes: seen[:1]}}
		p.Prefixes = Choose(&p, nodes)
		if now := p.Prefixes.Current; !p.AllowsPrefix(now) || now != now.Masked() || slices.Contains(p.Prefixes.Retired, now) {
			t.Fatalf("it chooses %v", p.Prefixes)
		}
		if again := Choose(&p, nodes); !again.Equal(p.Prefixes) {
			t.Fatalf("it chooses %v, and then %v", p.Prefixes, again)
		}
	})
}
