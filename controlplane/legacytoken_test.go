package controlplane

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/legacytoken"
)

const generatedToken = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: generated}]}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: generated, annotations: {kubernetes.io/service-account.name: robot}}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: manual, annotations: {kubernetes.io/service-account.name: robot}}}`

func TestUnusedGeneratedTokensAreDisabledAndThenDeleted(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	c := start(t, Config{Nodes: NoNodes})
	c.given(generatedToken)
	secrets := c.CoreV1().Secrets("default")
	labelsOf := func(name string) map[string]string { return got(secrets.Get(c.ctx, name, metav1.GetOptions{})).Labels }
	token := string(got(secrets.Get(c.ctx, "generated", metav1.GetOptions{})).Data["token"])
	use := func() error {
		_, err := c.as(func(config *rest.Config) { config.BearerToken = token }).Discovery().ServerVersion()
		return err
	}

	must(t, c.Advance(c.ctx, 300*day))
	must(t, use())
	must(t, c.Advance(c.ctx, 300*day))
	if labels := labelsOf("generated"); labels[legacytoken.LastUsedLabel] == "" || labels[legacytoken.InvalidSinceLabel] != "" {
		t.Errorf("300 days after its last use the token has the labels %v", labels)
	}
	must(t, c.Advance(c.ctx, 70*day))
	if err := use(); !apierrors.IsUnauthorized(err) {
		t.Errorf("370 days after its last use the token gives %v, want Unauthorized", err)
	}
	must(t, c.Advance(c.ctx, 370*day))
	if _, err := secrets.Get(c.ctx, "generated", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("after another year the Secret gives %v, want NotFound", err)
	}
	if labels := labelsOf("manual"); len(labels) > 0 {
		t.Errorf("a token that its account does not list has the labels %v", labels)
	}
}
