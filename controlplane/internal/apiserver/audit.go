package apiserver

import (
	"errors"
	"fmt"
	"os"

	"k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	auditing "k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	auditlog "k8s.io/apiserver/plugin/pkg/audit/log"

	"github.com/minicp-dev/minicp/internal/yamlfile"
)

// Audit is an open audit log.
type Audit struct {
	// file is nil for standard output.
	file    *os.File
	backend auditing.Backend
	rules   auditing.PolicyRuleEvaluator
}

// OpenAudit opens an audit log for appending. Without a policy file it logs the metadata of
// every request. The path "-" is standard output, as for kube-apiserver. Without a path it returns nil.
func OpenAudit(path, policyFile string) (*Audit, error) {
	if path == "" && policyFile != "" {
		return nil, errors.New("an audit policy needs an audit log to write to")
	} else if path == "" {
		return nil, nil
	}
	rules := &audit.Policy{OmitStages: []audit.Stage{audit.StageRequestReceived}, Rules: []audit.PolicyRule{{Level: audit.LevelMetadata}}}
	var err error
	if policyFile != "" {
		if rules, err = readAuditPolicy(policyFile); err != nil {
			return nil, fmt.Errorf("audit policy %s: %w", policyFile, err)
		}
	}
	a, out := &Audit{rules: policy.NewPolicyRuleEvaluator(rules)}, os.Stdout
	if path != "-" {
		if a.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return nil, fmt.Errorf("audit log: %w", err)
		}
		out = a.file
	}
	a.backend = auditlog.NewBackend(out, auditlog.FormatJson, auditv1.SchemeGroupVersion)
	return a, nil
}

func readAuditPolicy(path string) (*audit.Policy, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = yamlfile.Single(data); err != nil {
		return nil, err
	}
	return policy.LoadPolicyFromBytes(data)
}

// Close closes the log, if there is one.
func (a *Audit) Close() error {
	if a == nil || a.file == nil {
		return nil
	}
	return a.file.Close()
}
