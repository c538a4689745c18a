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
)

// Audit is an open audit log.
type Audit struct {
	file    *os.File
	backend auditing.Backend
	rules   auditing.PolicyRuleEvaluator
}

// OpenAudit appends to a log by a policy file. Without one it logs the metadata of
// every request. Without a path it returns nil.
func OpenAudit(path, policyFile string) (*Audit, error) {
	if path == "" && policyFile != "" {
		return nil, errors.New("an audit policy needs an audit log to write to")
	} else if path == "" {
		return nil, nil
	}
	rules := &audit.Policy{OmitStages: []audit.Stage{audit.StageRequestReceived}, Rules: []audit.PolicyRule{{Level: audit.LevelMetadata}}}
	var err error
	if policyFile != "" {
		if rules, err = policy.LoadPolicyFromFile(policyFile); err != nil {
			return nil, fmt.Errorf("audit policy: %w", err)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("audit log: %w", err)
	}
	return &Audit{file, auditlog.NewBackend(file, auditlog.FormatJson, auditv1.SchemeGroupVersion), policy.NewPolicyRuleEvaluator(rules)}, nil
}

// Close closes the log, if there is one.
func (a *Audit) Close() error {
	if a == nil {
		return nil
	}
	return a.file.Close()
}
