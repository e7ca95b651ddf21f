package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/providers"
)

const (
	clusterTag = "berthlb.io/cluster"
	ownerTag   = "berthlb.io/owner"
	creatorTag = "berthlb.io/created-for-uid"
	// These four have the balancer.Holders. Without them, the creator is the owner.
	holderTag  = "berthlb.io/owner-uid"
	waitingTag = "berthlb.io/waiting-uid"
	formerTag  = "berthlb.io/former-uids"
	unheardTag = "berthlb.io/unheard-until"
	// noUID stands for an empty value, so that no right to remove tags is needed.
	noUID = "none"
	// AWS's limits on a tag's value, and on the resources in one DescribeTags.
	maxTagValue = 256
	tagsPerCall = 20
	// maxNamePrefix is how much of the owner's name fits, with a digest and a port, into the
	// 32 characters that a name may have.
	maxNamePrefix = 11
)

// resources is one owner's balancer, listeners, target groups and security group.
type resources struct {
	*Provider
	// name is the balancer's and the security group's, and begins each target group's.
	name string
	// ownerTags is the tags that make something the owner's.
	ownerTags map[string]string
	uid       string
}

func (p *Provider) resourcesOf(o balancer.Identity) resources {
	digest := providers.Digest(p.settings.ClusterName, o.Kind, o.Namespace, o.Name)
	stem := strings.Trim(strings.ReplaceAll(o.Name[:min(len(o.Name), maxNamePrefix)], ".", "-"), "-")
	if strings.HasPrefix(stem+"-", "internal-") { // AWS keeps that for itself.
		stem = "int"
	}
	owner := o.Kind + "/" + o.Namespace + "/" + o.Name
	if len(owner) > maxTagValue {
		owner = owner[:maxTagValue-len(digest)] + digest
	}
	return resources{p, stem + "-" + digest, map[string]string{clusterTag: p.settings.ClusterName, ownerTag: owner}, string(o.UID)}
}

func (e resources) groupName(f frontend) string {
	letter := map[types.ProtocolEnum]string{types.ProtocolEnumTcp: "t", types.ProtocolEnumUdp: "u", types.ProtocolEnumTcpUdp: "b"}[f.protocol]
	return fmt.Sprintf("%s-%s%d", e.name, letter, f.port)
}

func (e resources) tags() (tags []types.Tag) {
	values := map[string]string{}
	maps.Copy(values, e.settings.Tags)
	maps.Copy(values, e.ownerTags)
	values[creatorTag] = e.uid
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(values[key])})
	}
	return tags
}

// ownership is whose a resource is, by its tags.
type ownership uint8

const (
	untagged ownership = iota
	ours
	// sameName was created for an object with the owner's name and another UID, as before a move or a restore.
	sameName
	foreign
)

func (o ownership) hasOwnersName() bool { return o == ours || o == sameName }

func (e resources) ownershipOf(tags map[string]string) ownership {
	switch {
	case tags[ownerTag] == "":
		return untagged
	case tags[ownerTag] != e.ownerTags[ownerTag] || tags[clusterTag] != e.ownerTags[clusterTag]:
		return foreign
	case tags[creatorTag] != e.uid:
		return sameName
	}
	return ours
}

func byKey(tags []types.Tag) map[string]string {
	values := map[string]string{}
	for _, tag := range tags {
		values[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return values
}

func (e resources) ownerships(ctx context.Context, arns ...string) (map[string]ownership, error) {
	owners := map[string]ownership{}
	for some := range slices.Chunk(arns, tagsPerCall) {
		out, err := e.api.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: some})
		if err != nil {
			return nil, err
		}
		if len(out.TagDescriptions) == 0 {
			return nil, errors.New("the answer to DescribeTags is empty")
		}
		for _, d := range out.TagDescriptions {
			owners[aws.ToString(d.ResourceArn)] = e.ownershipOf(byKey(d.Tags))
		}
	}
	return owners, nil
}

// find returns the balancer that a query names, or nil, and whose it is.
func (e resources) find(ctx context.Context, query *elb.DescribeLoadBalancersInput) (*types.LoadBalancer, ownership, error) {
	out, err := e.api.DescribeLoadBalancers(ctx, query)
	if err != nil {
		return nil, untagged, cmp.Or(ignoreNotFound(err), e.unlisted.check(kindBalancer, e.name))
	}
	// AWS reports a missing balancer as an error. An empty list comes from a proxy's empty response.
	if len(out.LoadBalancers) == 0 {
		return nil, untagged, errors.New("the answer to DescribeLoadBalancers has neither a balancer nor an error")
	}
	lb := &out.LoadBalancers[0]
	e.unlisted.forget(kindBalancer, e.name)
	owners, err := e.ownerships(ctx, aws.ToString(lb.LoadBalancerArn))
	return lb, owners[aws.ToString(lb.LoadBalancerArn)], err
}

// groups returns the owner's target groups by name, and the names that other owners have taken.
// It lists all groups: AWS filters by neither tag nor prefix, and a crash can leave a group without a balancer.
func (e resources) groups(ctx context.Context) (own map[string]types.TargetGroup, taken []string, err error) {
	found, err := all(ctx, elb.NewDescribeTargetGroupsPaginator(e.api, &elb.DescribeTargetGroupsInput{PageSize: new(int32(400))}),
		func(page *elb.DescribeTargetGroupsOutput) []types.TargetGroup {
			return slices.DeleteFunc(page.TargetGroups, func(g types.TargetGroup) bool { return !strings.HasPrefix(aws.ToString(g.TargetGroupName), e.name+"-") })
		})
	if err != nil {
		return nil, nil, err
	}
	arns := make([]string, len(found))
	for i, g := range found {
		arns[i] = aws.ToString(g.TargetGroupArn)
		e.unlisted.forget(kindTargetGroup, aws.ToString(g.TargetGroupName))
	}
	if err := e.unlisted.check(kindTargetGroup, e.name+"-"); err != nil {
		return nil, nil, err
	}
	owners, err := e.ownerships(ctx, arns...)
	own = map[string]types.TargetGroup{}
	for i, g := range found {
		if name := aws.ToString(g.TargetGroupName); owners[arns[i]].hasOwnersName() {
			own[name] = g
		} else {
			taken = append(taken, name)
		}
	}
	return own, taken, err
}

func (e resources) listeners(ctx context.Context, balancerARN *string) ([]types.Listener, error) {
	return all(ctx, elb.NewDescribeListenersPaginator(e.api, &elb.DescribeListenersInput{LoadBalancerArn: balancerARN}),
		func(page *elb.DescribeListenersOutput) []types.Listener { return page.Listeners })
}

// forwardsTo reports whether a listener leads to a group.
func forwardsTo(l types.Listener, g types.TargetGroup) bool {
	return slices.ContainsFunc(l.DefaultActions, func(a types.Action) bool { return aws.ToString(a.TargetGroupArn) == aws.ToString(g.TargetGroupArn) })
}

// holderARNs returns the resources that carry the Holders, and the balancer's host. An adopted
// balancer is not Berth's to tag, so its target groups carry them, and no host is returned.
func (e resources) holderARNs(ctx context.Context, id balancer.Identity) (arns []string, host string, err error) {
	if id.Adopt == "" {
		lb, owner, err := e.find(ctx, &elb.DescribeLoadBalancersInput{Names: []string{e.name}})
		if err != nil || !owner.hasOwnersName() {
			return nil, "", err
		}
		return []string{aws.ToString(lb.LoadBalancerArn)}, aws.ToString(lb.DNSName), nil
	}
	groups, _, err := e.groups(ctx)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		arns = append(arns, aws.ToString(groups[name].TargetGroupArn))
	}
	return arns, "", err
}

// Holders implements providers.Shared.
func (p *Provider) Holders(ctx context.Context, id balancer.Identity) (h balancer.Holders, found bool, err error) {
	e := p.resourcesOf(id)
	arns, host, err := e.holderARNs(ctx, id)
	if err != nil || len(arns) == 0 {
		return h, false, withoutRequestID(err)
	}
	// A target group that is newer than the last change of Holders has only its creator's tag.
	tags := map[string]string{}
	for i := 0; i < len(arns) && tags[holderTag] == ""; i++ {
		out, err := e.api.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: arns[i : i+1]})
		if err != nil {
			return h, false, withoutRequestID(err)
		}
		if len(out.TagDescriptions) == 0 {
			return h, false, errors.New("the answer to DescribeTags is empty")
		}
		maps.Copy(tags, byKey(out.TagDescriptions[0].Tags))
	}
	// An object that has only the name is no copy. Ensure refuses it, and Delete leaves the balancer.
	return holdersIn(tags), id.Adopt != "" || strings.EqualFold(id.Host, host) || tags[creatorTag] == e.uid, nil
}

func holdersIn(tags map[string]string) (h balancer.Holders) {
	value := func(key string) string {
		if tags[key] == noUID {
			return ""
		}
		return tags[key]
	}
	h.Owner, h.Waiting = k8stypes.UID(cmp.Or(value(holderTag), value(creatorTag))), k8stypes.UID(value(waitingTag))
	for uid := range strings.FieldsSeq(value(formerTag)) {
		h.Former = append(h.Former, k8stypes.UID(uid))
	}
	h.UnheardUntil, _ = time.Parse(time.RFC3339, tags[unheardTag]) // What is no time means no wait.
	return h
}

func holderTags(h balancer.Holders) []types.Tag {
	var former []string
	for _, uid := range h.Former {
		former = append(former, string(uid))
	}
	return []types.Tag{
		{Key: new(holderTag), Value: new(string(h.Owner))},
		{Key: new(waitingTag), Value: new(cmp.Or(string(h.Waiting), noUID))},
		{Key: new(formerTag), Value: new(cmp.Or(strings.Join(former, " "), noUID))},
		{Key: new(unheardTag), Value: new(h.UnheardUntil.UTC().Format(time.RFC3339))},
	}
}

// SetHolders implements providers.Shared.
func (p *Provider) SetHolders(ctx context.Context, id balancer.Identity, h balancer.Holders) error {
	e := p.resourcesOf(id)
	arns, _, err := e.holderARNs(ctx, id)
	// Holders reads the first, so that is written last, and a crash leaves the change to be made again.
	for _, arn := range slices.Backward(arns) {
		if err == nil {
			_, err = e.api.AddTags(ctx, &elb.AddTagsInput{ResourceArns: []string{arn}, Tags: holderTags(h)})
		}
	}
	return withoutRequestID(err)
}

var _ providers.Shared = (*Provider)(nil)
