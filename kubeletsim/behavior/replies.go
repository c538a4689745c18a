package behavior

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// HTTPReply is a canned answer of a container's HTTP server.
// +k8s:openapi-gen=true
type HTTPReply struct {
	// The container's port.
	Port int32 `json:"port"`
	// The request's method. Empty means any.
	Method string `json:"method,omitempty"`
	// The request's path, in which * stands for any text. Empty means any.
	Path string `json:"path,omitempty"`
	// The response's status. Unset means 200.
	Status int32 `json:"status,omitempty"`
	// The response's headers.
	Headers map[string]string `json:"headers,omitempty"`
	// The response's body.
	Body string `json:"body,omitempty"`
}

// ExecReply is a canned result of a command, in exec, a probe, a hook or a script.
// +k8s:openapi-gen=true
type ExecReply struct {
	// The command and its arguments, joined by spaces, in which * stands for any text. A bare name matches any arguments and any directory.
	Command string `json:"command"`
	// What the command prints.
	Stdout string `json:"stdout,omitempty"`
	// What it prints as errors.
	Stderr string `json:"stderr,omitempty"`
	// What it exits with.
	ExitCode int32 `json:"exitCode,omitempty"`
}

// OpenAPIModelName names the type in OpenAPI documents.
func (HTTPReply) OpenAPIModelName() string { return modelPrefix + "HTTPReply" }

// OpenAPIModelName names the type in OpenAPI documents.
func (ExecReply) OpenAPIModelName() string { return modelPrefix + "ExecReply" }

// wildcards turns a text in which * stands for any text into a regular expression.
func wildcards(text string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "")), `\*`, "(?s:.*)")
}

func matchesWhole(pattern, text string) bool {
	matched, _ := regexp.MatchString("^"+wildcards(pattern)+"$", text)
	return matched
}

// ImagePattern matches the images that any of the patterns name. One without a tag matches every tag.
func ImagePattern(patterns ...string) *regexp.Regexp {
	var alternatives []string
	for _, pattern := range patterns {
		alternatives = append(alternatives, wildcards(pattern))
	}
	return regexp.MustCompile(`^(docker\.io/(library/)?)?(` + strings.Join(alternatives, "|") + ")([:@][^/]*)?$")
}

// HTTPReply returns the first reply that matches a request, or nil.
func (s *Script) HTTPReply(port int32, method, requestPath string) *HTTPReply {
	for i, r := range s.HTTP {
		if r.Port == port && (r.Method == "" || strings.EqualFold(r.Method, method)) && matchesWhole(cmp.Or(r.Path, "*"), requestPath) {
			return &s.HTTP[i]
		}
	}
	return nil
}

// ExecReply returns the first reply that matches a command, or nil.
func (s *Script) ExecReply(args []string) *ExecReply {
	name, line := path.Base(args[0]), strings.Join(args, " ")
	for i, r := range s.Exec {
		if r.Command == name || r.Command == args[0] || matchesWhole(r.Command, line) || matchesWhole(r.Command, name+line[len(args[0]):]) {
			return &s.Exec[i]
		}
	}
	return nil
}

func validateReplies(spec *PodBehaviorSpec, at *field.Path) (errs field.ErrorList) {
	for name, count := range map[string]int{"http": len(spec.HTTP), "exec": len(spec.Exec)} {
		if count > MaxSteps {
			return field.ErrorList{field.TooMany(at.Child(name), count, MaxSteps)}
		}
	}
	const maxPattern = 512
	for i, r := range spec.HTTP {
		at := at.Child("http").Index(i)
		for _, problem := range utilvalidation.IsValidPortNum(int(r.Port)) {
			errs = append(errs, field.Invalid(at.Child("port"), r.Port, problem))
		}
		if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
			errs = append(errs, field.Invalid(at.Child("status"), r.Status, "must be from 200 to 599"))
		}
		if r.Path != "" && !strings.ContainsAny(r.Path[:1], "/*") || len(r.Path) > maxPattern {
			errs = append(errs, field.Invalid(at.Child("path"), field.OmitValueType{}, "must start with /, and have at most 512 characters"))
		}
	}
	for i, r := range spec.Exec {
		at := at.Child("exec").Index(i)
		if r.Command == "" || len(r.Command) > maxPattern {
			errs = append(errs, field.Invalid(at.Child("command"), field.OmitValueType{}, `must have 1 to 512 characters; write for example "pg_isready" or "redis-cli info *"`))
		}
		if r.ExitCode < 0 || r.ExitCode > 255 {
			errs = append(errs, field.Invalid(at.Child("exitCode"), r.ExitCode, "must be from 0 to 255"))
		}
	}
	return errs
}
