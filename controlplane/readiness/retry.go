package readiness

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// retryPause is the delay before a failed request is retried.
	retryPause = 250 * time.Millisecond
	// retryLimit is how long a single request is retried, outside a wait.
	retryLimit = 30 * time.Second
	// unauthorizedRetries is how often a request is retried after a 401.
	unauthorizedRetries = 3
)

// transient reports whether a failed request is worth retrying. A connection error is transient only if the server has
// been reached before, in which case it is probably restarting.
func transient(err error, reached bool) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return reached
	}
	return status.ErrStatus.Code >= 500 || status.ErrStatus.Code == http.StatusRequestTimeout || apierrors.IsTooManyRequests(err)
}

// retry repeats a request while it fails with a transient error, for up to limit.
func retry(ctx context.Context, limit time.Duration, reached bool, request func(context.Context) error) error {
	for end := time.Now().Add(limit); ; {
		bounded, cancel := context.WithTimeout(ctx, retryLimit)
		err := request(bounded)
		cancel()
		if err == nil || !transient(err, reached) || time.Now().After(end) || !pause(ctx, retryPause) {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// reauthenticator repeats a request after a 401. client-go asks a credential plugin
// for a new token then, but uses it only from the next request on.
type reauthenticator struct{ next http.RoundTripper }

func (r reauthenticator) WrappedRoundTripper() http.RoundTripper { return r.next }

func (r reauthenticator) RoundTrip(request *http.Request) (*http.Response, error) {
	for attempt := 0; ; attempt++ {
		// The plugin's transport sets its header in the request that it is given.
		own := request.Clone(request.Context())
		if attempt > 0 && request.GetBody != nil {
			var err error
			if own.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := r.next.RoundTrip(own)
		if err != nil || response.StatusCode != http.StatusUnauthorized || attempt == unauthorizedRetries ||
			request.Body != nil && request.GetBody == nil || !pause(request.Context(), time.Duration(attempt)*retryPause) {
			return response, err
		}
		_ = response.Body.Close()
	}
}
