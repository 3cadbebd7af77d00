package cloud

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// ecrHost finds the account, whether the host is for FIPS, and the region. Only package imagename knows the domains.
var ecrHost = regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(-fips)?\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.`)

// isECR is false for ECR Public, which needs no login.
func isECR(host string) bool {
	parts := ecrHost.FindStringSubmatch(host)
	return parts != nil && imagename.Same(imagename.ECRHost(parts[1], parts[3])+"/any", host+"/any")
}

// logInToECR asks in the registry's region. The token is good for every account that lets the role in.
func logInToECR(ctx context.Context, client *http.Client, host string) (Token, error) {
	parts := ecrHost.FindStringSubmatch(host)
	options := []func(*config.LoadOptions) error{config.WithRegion(parts[3]), config.WithRetryMaxAttempts(2)}
	if parts[2] != "" {
		options = append(options, config.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	if strings.Contains(host, ".dkr-ecr") {
		options = append(options, config.WithUseDualStackEndpoint(aws.DualStackEndpointStateEnabled))
	}
	if client != nil {
		options = append(options, config.WithHTTPClient(client))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return Token{}, errors.New("the AWS_* variables or AWS's configuration files are not valid")
	}
	answer, err := ecr.NewFromConfig(settings).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return Token{}, explainAWS(err)
	}
	for _, data := range answer.AuthorizationData {
		decoded, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
		if user, password, found := strings.Cut(string(decoded), ":"); err == nil && found {
			return Token{User: user, Password: password, Expires: aws.ToTime(data.ExpiresAt)}, nil
		}
	}
	return Token{}, errors.New("the answer of AWS has no token")
}

func explainAWS(err error) error {
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if refused, hasCode := errors.AsType[smithy.APIError](err); answered && hasCode {
		return refusal("AWS", response.HTTPStatusCode(), refused.ErrorCode())
	}
	return errors.New("the pod has no AWS credentials, or cannot reach AWS")
}
