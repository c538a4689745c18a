package admit

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

var signingRequests = schema.GroupResource{Group: certificatesv1.GroupName, Resource: "certificatesigningrequests"}

type signingRequest = certificatesv1.CertificateSigningRequest

// mayUseSigner checks the permission for the signer's name, and then for DOMAIN/*.
func (c Cluster) mayUseSigner(ctx context.Context, who user.Info, verb, signer string) bool {
	domain, _, _ := strings.Cut(signer, "/")
	return slices.ContainsFunc([]string{signer, domain + "/*"}, func(name string) bool {
		return c.allowed(ctx, authorizer.AttributesRecord{User: who, Verb: verb, APIGroup: certificatesv1.GroupName, APIVersion: "*", Resource: "signers", Name: name})
	})
}

func certificateApproval(c Cluster) plugin {
	return plugin{validate: on(func(w write[signingRequest]) error {
		if signer := w.old.Spec.SignerName; !c.mayUseSigner(w.ctx, w.GetUserInfo(), "approve", signer) {
			return fmt.Errorf("user not permitted to approve requests with signerName %q", signer)
		}
		return nil
	}, "approval")}
}

func certificateSigning(c Cluster) plugin {
	return plugin{validate: on(func(w write[signingRequest]) error {
		if signer := w.old.Spec.SignerName; !equality.Semantic.DeepEqual(w.obj.Status, w.old.Status) && !c.mayUseSigner(w.ctx, w.GetUserInfo(), "sign", signer) {
			return fmt.Errorf("user not permitted to sign requests with signerName %q", signer)
		}
		return nil
	}, "status")}
}

func trustBundleAttestation(c Cluster) plugin {
	return plugin{validate: on(func(w write[certificatesv1.ClusterTrustBundle]) error {
		signer := w.obj.Spec.SignerName
		if signer == "" || w.old != nil && w.old.Spec == w.obj.Spec || c.mayUseSigner(w.ctx, w.GetUserInfo(), "attest", signer) {
			return nil
		}
		return fmt.Errorf("user not permitted to attest for signerName %q", signer)
	})}
}

func certificateSubject(Cluster) plugin {
	return plugin{validate: onCreate(func(w write[signingRequest]) error {
		block, _ := pem.Decode(w.obj.Spec.Request)
		if w.obj.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName || block == nil {
			return nil
		}
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err == nil && slices.Contains(request.Subject.Organization, user.SystemPrivilegedGroup) {
			return fmt.Errorf("use of %s signer with system:masters group is not allowed", w.obj.Spec.SignerName)
		}
		return err
	})}
}
