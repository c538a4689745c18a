package auth

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	tokenjwt "k8s.io/apiserver/pkg/authentication/token/jwt"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/minicp-dev/minicp/internal/kube"
)

const (
	// DefaultIssuer is the issuer of tokens, and their audience unless another is asked for.
	DefaultIssuer = "https://kubernetes.default.svc"
	legacyIssuer  = "kubernetes/serviceaccount"
	// leeway is how long a token outlives its expiry, or the deletion of what it is bound to.
	leeway = time.Minute
)

// Tokens issues and checks service account tokens.
type Tokens struct {
	issuer  string
	key     signingKey
	catalog kube.Catalog
	now     func() time.Time
	secrets typedcorev1.SecretsGetter
}

// NewTokens signs with an ECDSA or RSA key, looks accounts up in the catalog,
// and records through secrets when a secret-based token was last used.
func NewTokens(issuer string, key crypto.Signer, catalog kube.Catalog, secrets typedcorev1.SecretsGetter, now func() time.Time) (*Tokens, error) {
	signing, err := newSigningKey(key)
	return &Tokens{issuer: issuer, key: signing, catalog: catalog, secrets: secrets, now: now}, err
}

// Audiences are those that the API server itself accepts.
func (t *Tokens) Audiences() authenticator.Audiences { return authenticator.Audiences{t.issuer} }

type claims struct {
	jwt.RegisteredClaims
	Bound *boundClaims `json:"kubernetes.io,omitempty"`

	// A token that is kept in a Secret has these instead.
	Namespace   string    `json:"kubernetes.io/serviceaccount/namespace,omitempty"`
	SecretName  string    `json:"kubernetes.io/serviceaccount/secret.name,omitempty"`
	AccountName string    `json:"kubernetes.io/serviceaccount/service-account.name,omitempty"`
	AccountUID  types.UID `json:"kubernetes.io/serviceaccount/service-account.uid,omitempty"`
}

type boundClaims struct {
	Namespace string     `json:"namespace"`
	Account   reference  `json:"serviceaccount"`
	Pod       *reference `json:"pod,omitempty"`
	Secret    *reference `json:"secret,omitempty"`
	Node      *reference `json:"node,omitempty"`

	ValidatingWebhooks *reference                                   `json:"validatingwebhookconfiguration,omitempty"`
	MutatingWebhooks   *reference                                   `json:"mutatingwebhookconfiguration,omitempty"`
	Attestations       map[string]authenticationv1.AttestationValue `json:"attestations,omitempty"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

func referenceTo(obj metav1.Object) *reference { return &reference{obj.GetName(), obj.GetUID()} }

// ForPod issues the token of a projected volume. An empty audience is the API server.
func (t *Tokens) ForPod(pod *corev1.Pod, audience string, expires time.Time) (string, error) {
	name := cmp.Or(pod.Spec.ServiceAccountName, "default")
	account, found := t.catalog.Get(corev1.Resource("serviceaccounts"), pod.Namespace, name)
	if !found {
		return "", apierrors.NewNotFound(corev1.Resource("serviceaccounts"), name)
	}
	bound := &boundClaims{Namespace: pod.Namespace, Account: *referenceTo(account)}
	if err := t.bind(bound, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}); err != nil {
		return "", err
	}
	return t.signBound(bound, []string{cmp.Or(audience, t.issuer)}, t.now(), expires)
}

func (t *Tokens) signBound(bound *boundClaims, audiences []string, now, expires time.Time) (string, error) {
	return t.key.sign(claims{Bound: bound, RegisteredClaims: jwt.RegisteredClaims{
		Issuer: t.issuer, Subject: serviceaccount.MakeUsername(bound.Namespace, bound.Account.Name), Audience: audiences, ID: string(uuid.NewUUID()),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(expires),
	}})
}

// ForSecret issues the token without expiry that a Secret holds for an account.
func (t *Tokens) ForSecret(account *corev1.ServiceAccount, secret *corev1.Secret) (string, error) {
	return t.key.sign(claims{
		RegisteredClaims: jwt.RegisteredClaims{Issuer: legacyIssuer, Subject: serviceaccount.MakeUsername(account.Namespace, account.Name)},
		Namespace:        account.Namespace, SecretName: secret.Name, AccountName: account.Name, AccountUID: account.UID,
	})
}

// AuthenticateToken implements authenticator.Token.
func (t *Tokens) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return t.key.Public(), nil },
		jwt.WithValidMethods([]string{t.key.method.Alg()}), jwt.WithTimeFunc(t.now), jwt.WithLeeway(leeway))
	switch {
	case c.Issuer != t.issuer && c.Issuer != legacyIssuer:
		return nil, false, nil
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, false, errors.New("service account token has expired")
	case err != nil:
		return nil, false, err
	}

	issuedFor := authenticator.Audiences(c.Audience)
	if c.Bound == nil {
		issuedFor = t.Audiences()
	}
	wanted, ok := authenticator.AudiencesFrom(ctx)
	if !ok {
		wanted = t.Audiences()
	}
	audiences := issuedFor.Intersect(wanted)
	if len(audiences) == 0 {
		return nil, false, fmt.Errorf("token audiences %q is invalid for the target audiences %q", issuedFor, wanted)
	}

	var info serviceaccount.ServiceAccountInfo
	if c.Bound == nil {
		info, err = t.checkSecret(ctx, c, token)
	} else {
		info, err = t.checkBound(c)
	}
	if err != nil {
		return nil, false, err
	}
	return &authenticator.Response{User: info.UserInfo(), Audiences: audiences}, true, nil
}

func (t *Tokens) checkBound(c claims) (serviceaccount.ServiceAccountInfo, error) {
	bound := c.Bound
	info := serviceaccount.ServiceAccountInfo{
		Namespace: bound.Namespace, Name: bound.Account.Name, UID: string(bound.Account.UID), CredentialID: tokenjwt.CredentialIDForJTI(c.ID),
	}
	errs := []error{
		t.checkExists(corev1.Resource("serviceaccounts"), bound.Namespace, &bound.Account),
		t.checkExists(corev1.Resource("pods"), bound.Namespace, bound.Pod),
		t.checkExists(corev1.Resource("secrets"), bound.Namespace, bound.Secret),
		t.checkExists(validatingWebhooks, "", bound.ValidatingWebhooks),
		t.checkExists(mutatingWebhooks, "", bound.MutatingWebhooks),
	}
	if ref := bound.ValidatingWebhooks; ref != nil {
		info.ValidatingWebhookConfigurationName, info.ValidatingWebhookConfigurationUID = ref.Name, string(ref.UID)
	}
	if ref := bound.MutatingWebhooks; ref != nil {
		info.MutatingWebhookConfigurationName, info.MutatingWebhookConfigurationUID = ref.Name, string(ref.UID)
	}
	info.AttestationAdmissionReviewAPIGroups = bound.Attestations[attestedGroups]
	if bound.Node != nil {
		info.NodeName, info.NodeUID = bound.Node.Name, string(bound.Node.UID)
	}
	if bound.Pod != nil {
		// A pod's token names its node, but is not bound to it.
		info.PodName, info.PodUID = bound.Pod.Name, string(bound.Pod.UID)
	} else {
		errs = append(errs, t.checkExists(corev1.Resource("nodes"), "", bound.Node))
	}
	if slices.Contains(errs, errInvalidated) {
		return info, errInvalidated
	}
	return info, nil
}

var errInvalidated = errors.New("service account token has been invalidated")

func (t *Tokens) checkExists(resource schema.GroupResource, namespace string, ref *reference) error {
	if ref == nil {
		return nil
	}
	obj, found := t.catalog.Get(resource, namespace, ref.Name)
	if !found || obj.GetUID() != ref.UID {
		return errInvalidated
	}
	if deleted := obj.GetDeletionTimestamp(); deleted != nil && deleted.Add(leeway).Before(t.now()) {
		return errInvalidated
	}
	return nil
}
