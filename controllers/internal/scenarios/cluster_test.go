package scenarios

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
)

func TestSwitchedOffControllerLeavesStatusAlone(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Controllers: []string{"*", "-deployment"}})
	cp.ApplyYAML((&subject{kind: "Deployment", name: "web", replicas: 2}).manifest())
	ctx, deployments := t.Context(), cp.Client().AppsV1().Deployments("default")
	web, err := deployments.Get(ctx, "web", metav1.GetOptions{})
	must(t, err)
	web.Status = appsv1.DeploymentStatus{Replicas: 7, ReadyReplicas: 7}
	_, err = deployments.UpdateStatus(ctx, web, metav1.UpdateOptions{})
	must(t, err)
	cp.ApplyYAML(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: owned, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: %s}]}}", web.UID))
	cp.Advance(time.Hour)

	web, err = deployments.Get(ctx, "web", metav1.GetOptions{})
	must(t, err)
	if pods := len(listPods(t, cp)); web.Status.ReadyReplicas != 7 || pods != 0 {
		t.Errorf("the status became %+v, with %d pods", web.Status, pods)
	}
	must(t, deployments.Delete(ctx, "web", metav1.DeleteOptions{}))
	cp.Settle()
	if _, err := cp.Client().CoreV1().Secrets("default").Get(ctx, "owned", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("its dependent was not collected: %v", err)
	}
}

// Settle waits for no timer, so neither does the deletion.
func TestNamespaceGoesWithoutWaiting(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(`{apiVersion: v1, kind: Namespace, metadata: {name: brief}}`)
	cp.Settle()
	cp.ApplyYAML(`{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: brief}, spec: {containers: [{name: app, image: app}]}}`)
	cp.Settle()
	namespaces := cp.Client().CoreV1().Namespaces()
	must(t, namespaces.Delete(t.Context(), "brief", metav1.DeleteOptions{}))
	cp.Settle()
	if ns, err := namespaces.Get(t.Context(), "brief", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the namespace is still there: %v, %v", ns.Status, err)
	}
}

func TestConcurrentEvictionsNeverOverdrawABudget(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 17, selector: {}}}`)
	for i := range 20 {
		cp.ApplyYAML(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: db-%d}, spec: {containers: [{name: app, image: app}]}}", i))
	}
	cp.Settle()

	var (
		evictors sync.WaitGroup
		granted  atomic.Int32
	)
	for _, pod := range listPods(t, cp) {
		evictors.Go(func() {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
			switch err := cp.Client().PolicyV1().Evictions(pod.Namespace).Evict(t.Context(), eviction); {
			case err == nil:
				granted.Add(1)
			case !apierrors.IsTooManyRequests(err):
				t.Error(err)
			}
		})
	}
	evictors.Wait()
	cp.Settle()
	if left := len(listPods(t, cp)); granted.Load() != 3 || left != 17 {
		t.Errorf("%d evictions left %d pods, want 3 and 17", granted.Load(), left)
	}
}

func whoIs(t *testing.T, config *rest.Config) string {
	t.Helper()
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	must(t, err)
	return review.Status.UserInfo.Username
}

func TestIssuedCredentialsAuthenticate(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	ctx, requests := t.Context(), cp.Client().CertificatesV1().CertificateSigningRequests()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	text, err := cert.MakeCSR(key, &pkix.Name{CommonName: "reader"}, nil, nil)
	must(t, err)
	// A certificate must be valid by wall time, wherever the cluster's clock is.
	cp.Advance(time.Hour)
	request, err := requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "reader"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: text, SignerName: certificatesv1.KubeAPIServerClientSignerName, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	_, err = requests.UpdateApproval(ctx, request.Name, request, metav1.UpdateOptions{})
	must(t, err)
	cp.ApplyYAML(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}}`)
	cp.Settle()

	request, err = requests.Get(ctx, request.Name, metav1.GetOptions{})
	must(t, err)
	config := rest.AnonymousClientConfig(cp.RESTConfig())
	config.CertData = request.Status.Certificate
	config.KeyData, err = keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	if user := whoIs(t, config); user != "reader" {
		t.Errorf("the certificate is that of %q", user)
	}

	secret, err := cp.Client().CoreV1().Secrets("default").Get(ctx, "token", metav1.GetOptions{})
	must(t, err)
	config = &rest.Config{Host: config.Host, BearerToken: string(secret.Data["token"]), TLSClientConfig: rest.TLSClientConfig{CAData: secret.Data["ca.crt"]}}
	if user := whoIs(t, config); user != "system:serviceaccount:default:default" {
		t.Errorf("the token is that of %q", user)
	}

	cp.Advance(61 * time.Minute)
	if _, err := requests.Get(ctx, request.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the request was kept for over an hour: %v", err)
	}
}
