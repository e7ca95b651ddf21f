package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"berthlb.io/berth/api/v1alpha1"
)

const (
	// ec2Timeout is short because backends wait for these calls, and a firewall may drop them.
	ec2Timeout = 5 * time.Second
	// maxEC2Answer is far above the size of a VPC's subnets or a group's rules.
	maxEC2Answer = 8 << 20
)

// ec2Client speaks EC2's Query API. The provider needs six actions, and the SDK's package ec2 (v1.356) takes
// 70 s of CPU and 1.5 GiB of memory to compile. Users build the images themselves, for two architectures.
type ec2Client struct {
	url, region string
	credentials aws.CredentialsProvider
	http        aws.HTTPClient
}

func newEC2Client(ctx context.Context, settings *v1alpha1.AWSProvider, cfg *aws.Config) (*ec2Client, error) {
	c := &ec2Client{
		// An administrator who has replaced one endpoint does not expect calls to the public ones.
		url:    cmp.Or(settings.EC2EndpointURL, settings.EndpointURL, aws.ToString(cfg.BaseEndpoint)),
		region: settings.Region, credentials: cfg.Credentials, http: awshttp.NewBuildableClient().WithTimeout(ec2Timeout),
	}
	if c.url == "" {
		// The SDK knows the domain of each region, and it is the same for both services.
		endpoint, err := elb.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, elb.EndpointParameters{Region: &settings.Region})
		if err != nil {
			return nil, err
		}
		c.url = strings.Replace(endpoint.URI.String(), "elasticloadbalancing", "ec2", 1)
	}
	return c, nil
}

// call decodes the answer into result, which may be nil. It repeats only a throttled request, which has had no effect.
func (c *ec2Client) call(ctx context.Context, action string, params url.Values, result any) error {
	params.Set("Action", action)
	params.Set("Version", "2016-11-15")
	for attempt := 1; ; attempt++ {
		err := c.send(ctx, action, params.Encode(), result)
		if err == nil {
			return nil
		}
		if !isThrottled(err) || attempt == maxAttempts {
			return &smithy.OperationError{ServiceID: "EC2", OperationName: action, Err: err}
		}
		select {
		case <-time.After(maxBackoff * time.Duration(attempt) / maxAttempts):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *ec2Client) send(ctx context.Context, action, form string, result any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(form))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	keys, err := c.credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(form))
	if err := v4.NewSigner().SignHTTP(ctx, keys, req, hex.EncodeToString(sum[:]), "ec2", c.region, time.Now()); err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxEC2Answer))
	if err != nil {
		return err
	}
	type problem struct{ Code, Message string }
	var answer struct {
		XMLName xml.Name
		OfEC2   problem `xml:"Errors>Error"`
		// An endpoint that serves only Elastic Load Balancing refuses in that service's format.
		OfELB problem `xml:"Error"`
	}
	err = xml.Unmarshal(body, &answer)
	switch p := cmp.Or(answer.OfEC2, answer.OfELB); {
	case p.Code != "" && resp.StatusCode < http.StatusInternalServerError:
		return &smithy.GenericAPIError{Code: p.Code, Message: withoutEncodedDetails(p.Message), Fault: smithy.FaultClient}
	case p.Code != "":
		return &smithy.GenericAPIError{Code: p.Code, Message: p.Message, Fault: smithy.FaultServer}
	case err != nil || resp.StatusCode != http.StatusOK || answer.XMLName.Local != action+"Response":
		return fmt.Errorf("the answer with status %d is not EC2's", resp.StatusCode)
	case result == nil:
		return nil
	}
	return xml.Unmarshal(body, result)
}

// withoutEncodedDetails removes the part of a denial that differs in every answer.
func withoutEncodedDetails(message string) string {
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")
	return message
}

// filters returns the parameters that select by pairs of name and value.
func filters(pairs ...string) url.Values {
	params := url.Values{}
	for i := range len(pairs) / 2 {
		params.Set(fmt.Sprintf("Filter.%d.Name", i+1), pairs[2*i])
		params.Set(fmt.Sprintf("Filter.%d.Value.1", i+1), pairs[2*i+1])
	}
	return params
}

// codeOf returns the code of AWS's answer, or is empty if there was none.
func codeOf(err error) string {
	if answer, answered := errors.AsType[smithy.APIError](err); answered {
		return answer.ErrorCode()
	}
	return ""
}

func isThrottled(err error) bool {
	_, throttled := retry.DefaultThrottleErrorCodes[codeOf(err)]
	return throttled
}

// isRefused reports whether EC2 will give the same answer until a person changes something, such as a policy or a quota.
func isRefused(err error) bool {
	answer, answered := errors.AsType[smithy.APIError](err)
	return answered && answer.ErrorFault() == smithy.FaultClient && !isThrottled(err) && !isLagging(err) && !isUnauthenticated(err)
}

// isUnauthenticated reports whether EC2 has not accepted the signature, which says nothing about the policy.
// The keys may be too new or too old, or the clock wrong. The SDK makes up for a wrong clock only in its own calls.
func isUnauthenticated(err error) bool {
	return slices.Contains([]string{"AuthFailure", "RequestExpired", "SignatureDoesNotMatch", "InvalidClientTokenId", "ExpiredToken"}, codeOf(err))
}
