package csr

import (
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/reconcile"
)

const (
	keepDecided = time.Hour
	keepPending = 24 * time.Hour
)

// NewCleaner returns the controller that deletes old CertificateSigningRequests.
func NewCleaner(env component.Env) component.Runnable {
	all := requests(env)
	r := reconcile.NewRunner(env, reconcile.Options{Workers: 1}, func(now time.Time, key kube.Key) reconcile.Plan {
		return planCleaning(now, all.Get("", key.Name))
	})
	reconcile.For(r, all)
	return r
}

func planCleaning(now time.Time, csr *request) (p reconcile.Plan) {
	if csr == nil || csr.DeletionTimestamp != nil {
		return p
	}
	due := csr.CreationTimestamp.Add(keepPending)
	decision := condition(csr, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed)
	if len(csr.Status.Certificate) > 0 {
		decision = condition(csr, certificatesv1.CertificateApproved)
	}
	if decision != nil {
		// Clients set lastUpdateTime from wall time, which may be behind the cluster's clock.
		due = csr.CreationTimestamp.Add(keepDecided)
		if decision.LastUpdateTime.After(csr.CreationTimestamp.Time) {
			due = decision.LastUpdateTime.Add(keepDecided)
		}
	}
	if now.Before(due) {
		p.RequeueAt(due)
	} else {
		p.Add(reconcile.Delete(csr))
	}
	return p
}
