// Package controllers lists minicp's built-in controllers. It is not part of minicp's stable API.
package controllers

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/controllers/internal/aggregation"
	"github.com/minicp-dev/minicp/controllers/internal/attachdetach"
	"github.com/minicp-dev/minicp/controllers/internal/autoscaler"
	"github.com/minicp-dev/minicp/controllers/internal/binder"
	"github.com/minicp-dev/minicp/controllers/internal/cronjob"
	"github.com/minicp-dev/minicp/controllers/internal/csr"
	"github.com/minicp-dev/minicp/controllers/internal/daemonset"
	"github.com/minicp-dev/minicp/controllers/internal/deployment"
	"github.com/minicp-dev/minicp/controllers/internal/deviceclaim"
	"github.com/minicp-dev/minicp/controllers/internal/devicedriver"
	"github.com/minicp-dev/minicp/controllers/internal/devicetaint"
	"github.com/minicp-dev/minicp/controllers/internal/disruption"
	"github.com/minicp-dev/minicp/controllers/internal/endpoints"
	"github.com/minicp-dev/minicp/controllers/internal/ephemeral"
	"github.com/minicp-dev/minicp/controllers/internal/garbage"
	"github.com/minicp-dev/minicp/controllers/internal/job"
	"github.com/minicp-dev/minicp/controllers/internal/loadbalancer"
	"github.com/minicp-dev/minicp/controllers/internal/migration"
	"github.com/minicp-dev/minicp/controllers/internal/namespace"
	"github.com/minicp-dev/minicp/controllers/internal/node"
	"github.com/minicp-dev/minicp/controllers/internal/operator"
	"github.com/minicp-dev/minicp/controllers/internal/policystatus"
	"github.com/minicp-dev/minicp/controllers/internal/protection"
	"github.com/minicp-dev/minicp/controllers/internal/provisioner"
	"github.com/minicp-dev/minicp/controllers/internal/quota"
	"github.com/minicp-dev/minicp/controllers/internal/replicaset"
	"github.com/minicp-dev/minicp/controllers/internal/rootca"
	"github.com/minicp-dev/minicp/controllers/internal/serviceaccount"
	"github.com/minicp-dev/minicp/controllers/internal/servicecidr"
	"github.com/minicp-dev/minicp/controllers/internal/statefulset"
	"github.com/minicp-dev/minicp/controllers/internal/tokencleaner"
	"github.com/minicp-dev/minicp/internal/component"
)

// Config is what the controllers need from the control plane.
type Config struct {
	// RootCA is the PEM that verifies the API server.
	RootCA []byte
	// SigningCert and SigningKey sign approved CertificateSigningRequests. The API
	// server must trust SigningCert for client certificates.
	SigningCert *x509.Certificate
	SigningKey  crypto.Signer
	// LegacyToken mints the token for a Secret of type kubernetes.io/service-account-token.
	LegacyToken func(account *corev1.ServiceAccount, secret *corev1.Secret) (string, error)
	// TypeCheck checks the expressions of an admission policy against the schemas of the kinds that it matches.
	TypeCheck policystatus.TypeChecker
	// ClusterCIDR is the IPv4 range from which nodes' pod CIDRs are allocated.
	ClusterCIDR netip.Prefix
	// Provisioners are additional provisioner names for the simulated provisioner to serve.
	Provisioners []string
	// UnlimitedEviction lifts the limits on tainting unready nodes for eviction.
	UnlimitedEviction bool
	// On says, by name, which controllers are enabled.
	On map[string]bool
}

// Controller is one switchable controller.
type Controller struct {
	// Name is what --controllers calls it.
	Name string
	// Account is its service account in kube-system. Without one, it acts as kube-controller-manager.
	Account string
	// Component is the source of its events.
	Component string
	New       func(component.Env) component.Runnable
}

// All lists every controller.
func All(config Config) []Controller {
	return []Controller{
		{"attach-detach", "attachdetach-controller", "attachdetach-controller", attachdetach.New},
		{"attacher", "volume-attacher", "volume-attacher", attachdetach.NewAttacher},
		{"clusterrole-aggregation", "clusterrole-aggregation-controller", "clusterrole-aggregation-controller", aggregation.New},
		{"cronjob", "cronjob-controller", "cronjob-controller", cronjob.New},
		{"csr-approving", "certificate-controller", "certificate-controller", csr.NewApprover},
		{"csr-cleaner", "certificate-controller", "certificate-cleaner", csr.NewCleaner},
		{"csr-signing", "certificate-controller", "certificate-controller", with(csr.NewSigner, csr.Authority{Cert: config.SigningCert, Key: config.SigningKey})},
		{"daemonset", "daemon-set-controller", "daemonset-controller", daemonset.New},
		{"deployment", "deployment-controller", "deployment-controller", with(deployment.New, !config.On["replicaset"])},
		{"device-driver", "device-driver", "device-driver", devicedriver.New},
		{"device-taint-eviction", "device-taint-eviction-controller", "device-taint-eviction-controller", devicetaint.New},
		{"disruption", "disruption-controller", "controllermanager", disruption.New},
		{"endpoints", "endpoint-controller", "endpoint-controller", endpoints.New},
		{"endpointslice", "endpointslice-controller", "endpoint-slice-controller", endpoints.NewSlices},
		{"endpointslice-mirroring", "endpointslicemirroring-controller", "endpoint-slice-mirroring-controller", endpoints.NewMirror},
		{"ephemeral-volume", "ephemeral-volume-controller", "ephemeral_volume", ephemeral.New},
		{"garbagecollector", "generic-garbage-collector", "garbage-collector-controller", garbage.New},
		{"horizontalpodautoscaling", "horizontal-pod-autoscaler", "horizontal-pod-autoscaler", autoscaler.New},
		{"job", "job-controller", "job-controller", job.New},
		{"legacy-serviceaccount-token-cleaner", "legacy-service-account-token-cleaner", "legacy-service-account-token-cleaner", tokencleaner.New},
		{"namespace", "namespace-controller", "namespace-controller", namespace.New},
		{"node-ipam", "node-controller", "cidrAllocator", with(node.NewIPAM, config.ClusterCIDR)},
		{"node-lifecycle", "node-controller", "node-controller", with(node.NewLifecycle, config.UnlimitedEviction)},
		{"object-behavior", "object-behavior-controller", "object-behavior-controller", operator.New},
		{"persistentvolume-binder", "persistent-volume-binder", "persistentvolume-controller", binder.New},
		{"pod-garbage-collector", "pod-garbage-collector", "pod-garbage-collector", node.NewPodGC},
		{"provisioner", "volume-provisioner", "volume-provisioner", with(provisioner.New, config.Provisioners)},
		{"pv-protection", "pv-protection-controller", "pv-protection-controller", protection.NewForVolumes},
		{"pvc-protection", "pvc-protection-controller", "pvc-protection-controller", protection.NewForClaims},
		{"replicaset", "replicaset-controller", "replicaset-controller", replicaset.New},
		{"replicationcontroller", "replication-controller", "replication-controller", replicaset.NewForReplicationControllers},
		{"resourceclaim", "resource-claim-controller", "resource_claim", deviceclaim.New},
		{"resourcequota", "resourcequota-controller", "resourcequota-controller", quota.New},
		{"root-ca-cert-publisher", "root-ca-cert-publisher", "root-ca-cert-publisher", with(rootca.New, config.RootCA)},
		{"service-cidr", "service-cidrs-controller", "service-cidr-controller", servicecidr.New},
		{"service-lb", "service-controller", "service-controller", loadbalancer.New},
		{"serviceaccount", "service-account-controller", "service-account-controller", serviceaccount.New},
		{"serviceaccount-token", "", "token-controller", with(serviceaccount.NewTokens, serviceaccount.Issuer{RootCA: config.RootCA, Mint: config.LegacyToken})},
		{"statefulset", "statefulset-controller", "statefulset-controller", statefulset.New},
		{"storage-version-migrator", "storage-version-migrator-controller", "storage-version-migrator-controller", migration.New},
		{"taint-eviction", "node-controller", "taint-eviction-controller", node.NewTaintEviction},
		{"ttl", "ttl-controller", "ttl-controller", node.NewTTL},
		{"ttl-after-finished", "ttl-after-finished-controller", "ttl-after-finished-controller", job.NewTTLAfterFinished},
		{"vac-protection", "volumeattributesclass-protection-controller", "volumeattributesclass-protection-controller", protection.NewForAttributes},
		{"validatingadmissionpolicy-status", "validatingadmissionpolicy-status-controller", "validatingadmissionpolicy-status-controller", with(policystatus.New, config.TypeCheck)},
	}
}

func with[T any](constructor func(component.Env, T) component.Runnable, setting T) func(component.Env) component.Runnable {
	return func(env component.Env) component.Runnable { return constructor(env, setting) }
}

// Select applies the --controllers flag to the known names: "*" enables all, "name" enables one, "-name" disables one
// and "-*" disables all. If the list is empty or only disables names, all others are enabled.
func Select(known, switches []string) (map[string]bool, error) {
	all := !slices.ContainsFunc(switches, func(s string) bool { return !strings.HasPrefix(s, "-") || s == "-*" }) ||
		slices.Contains(switches, "*")
	on := map[string]bool{}
	for _, name := range known {
		on[name] = (all || slices.Contains(switches, name)) && !slices.Contains(switches, "-"+name)
	}
	for _, s := range switches {
		if name := strings.TrimPrefix(s, "-"); name != "*" && !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		}
	}
	return on, nil
}
