package aws

import (
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"

	"berthlb.io/berth/internal/provider/balancer"
)

func FuzzEC2Answer(f *testing.F) {
	f.Add(uint8(0), `<DescribeSecurityGroupsResponse><securityGroupInfo><item><groupId>sg-1</groupId><tagSet><item><key>a</key><value>b</value></item></tagSet><ipPermissions><item>`+
		`<ipProtocol>tcp</ipProtocol><fromPort>1</fromPort><ipRanges><item><cidrIp>192.0.2.0/24</cidrIp></item></ipRanges></item></ipPermissions></item></securityGroupInfo></DescribeSecurityGroupsResponse>`)
	f.Add(uint8(1), "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>")
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		status := []int{http.StatusOK, http.StatusForbidden, http.StatusBadGateway}[which%3]
		synctest.Test(t, func(t *testing.T) {
			c := new(account).provider(t).ec2
			c.http = answering{status, body}
			groups, err := c.securityGroups(t.Context(), url.Values{})
			if err == nil && status != http.StatusOK || isRefused(err) && status == http.StatusBadGateway || err != nil && groups != nil {
				t.Errorf("got %v, %v", groups, err)
			}
		})
	})
}

func FuzzHolders(f *testing.F) {
	f.Add("a", "b", noUID, "c d", "2030-01-02T03:04:05Z")
	f.Add("a", "", "b", "", "2030-01-02T03:04:05.5+01:00")
	f.Fuzz(func(t *testing.T, creator, holder, waiting, former, unheard string) {
		read := holdersIn(map[string]string{creatorTag: creator, holderTag: holder, waitingTag: waiting, formerTag: former, unheardTag: unheard})
		// If what is stored read differently, two copies of an object would never agree.
		store := func(h balancer.Holders) balancer.Holders { return holdersIn(byKey(holderTags(h))) }
		if once := store(read); once.Owner != read.Owner || once.Waiting != read.Waiting || !store(once).Equal(once) {
			t.Errorf("%+v is stored as %+v", read, once)
		}
	})
}
