package apiserver

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
)

// TypeCheck checks a policy's expressions against the schemas of the kinds that it matches.
func (s *Server) TypeCheck(policy *admissionv1.ValidatingAdmissionPolicy) []admissionv1.ExpressionWarning {
	checker := validating.TypeChecker{SchemaResolver: &resolver.ClientDiscoveryResolver{Discovery: s.loopback.Typed().Discovery()}, RestMapper: s.discovery.mapper()}
	return checker.Check(policy)
}
