package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/minicp-dev/minicp/internal/features"
)

// Format lists what is wrong with a string.
type Format func(string) []string

// Is checks a string against a format, and tells whether it conforms.
func (f *Field) Is(value string, format Format) bool {
	problems := format(value)
	for _, problem := range problems {
		f.Invalid(value, problem)
	}
	return len(problems) == 0
}

// RequireFormat is like Is, but reports the empty string as missing.
func (f *Field) RequireFormat(value string, format Format) bool {
	return f.Require(value) && f.Is(value, format)
}

// EmptyOr is Is for a field that may be left empty.
func (f *Field) EmptyOr(value string, format Format) {
	if value != "" {
		f.Is(value, format)
	}
}

// NilOr is Is for an optional field.
func (f *Field) NilOr(value *string, format Format) {
	if value != nil {
		f.Is(*value, format)
	}
}

// The next four have a fast path for valid strings, because the library's regular
// expressions are too slow to run for every pod. The library still words the errors.

// DNSLabel is the format of an RFC 1123 label.
func DNSLabel(s string) []string {
	if len(s) <= content.DNS1123LabelMaxLength && isDNSWord(s) {
		return nil
	}
	return validation.IsDNS1123Label(s)
}

// DNSSubdomain is the format of most objects' names.
func DNSSubdomain(s string) []string {
	if isDNSSubdomain(s) {
		return nil
	}
	return validation.IsDNS1123Subdomain(s)
}

// LabelKey is the format of a name with an optional domain prefix.
func LabelKey(s string) []string {
	prefix, name, prefixed := strings.Cut(s, "/")
	if !prefixed && isLabelWord(s) || prefixed && isDNSSubdomain(prefix) && isLabelWord(name) {
		return nil
	}
	return content.IsLabelKey(s)
}

// LabelValue is the format of a label's value.
func LabelValue(s string) []string {
	if s == "" || isLabelWord(s) {
		return nil
	}
	return content.IsLabelValue(s)
}

func isLowerAlphanumeric(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

func isDNSWord(s string) bool {
	for i := range len(s) {
		if !isLowerAlphanumeric(s[i]) && (s[i] != '-' || i == 0 || i == len(s)-1) {
			return false
		}
	}
	return s != ""
}

func isDNSSubdomain(s string) bool {
	for word := range strings.SplitSeq(s, ".") {
		if !isDNSWord(word) {
			return false
		}
	}
	return len(s) <= content.DNS1123SubdomainMaxLength
}

func isLabelWord(s string) bool {
	for i := range len(s) {
		c := s[i]
		inner := (c == '-' || c == '_' || c == '.') && i > 0 && i < len(s)-1
		if !inner && !isLowerAlphanumeric(c) && (c < 'A' || c > 'Z') {
			return false
		}
	}
	return s != "" && len(s) <= content.LabelValueMaxLength
}

// PathSegmentName accepts any object name that can stand in a URL.
func PathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// NoBacksteps is the format of a file path without "..".
func NoBacksteps(s string) []string {
	for part := range strings.SplitSeq(s, "/") {
		if part == ".." {
			return []string{"must not contain '..'"}
		}
	}
	return nil
}

// DescendingPath is the format of a relative file path that stays within its directory.
func DescendingPath(s string) []string {
	problems := NoBacksteps(s)
	if strings.HasPrefix(s, "/") {
		problems = append(problems, "must be a relative path")
	}
	return problems
}

// DriverName checks the name of a CSI or DRA driver.
func (f *Field) DriverName(name string) {
	if f.Require(name) {
		f.MaxLength(len(name), 63)
	}
	if name != "" || !features.Since(35) {
		f.Is(strings.ToLower(name), DNSSubdomain)
	}
}

// SignerName checks a name such as example.com/signer.
func (f *Field) SignerName(name string) {
	if !f.Require(name) {
		return
	}
	domain, local, _ := strings.Cut(name, "/")
	if strings.Count(name, "/") != 1 {
		f.Invalid(name, "must be a fully qualified domain and path of the form 'example.com/signer-name'")
		return
	}
	f.MaxLength(len(domain), content.DNS1123SubdomainMaxLength)
	f.MaxLength(len(name), 571)
	f.InvalidIf(!strings.Contains(domain, "."), domain, "should be a domain with at least two segments separated by dots")
	for label := range strings.SplitSeq(domain, ".") {
		f.Is(label, DNSLabel)
	}
	for segment := range strings.SplitSeq(local, ".") {
		f.Is(segment, DNSSubdomain)
	}
}
