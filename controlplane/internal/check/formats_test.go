package check

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestShortCutsAgreeWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "Z", "7", "-", "_", ".", "/", " ", "é", strings.Repeat("x", 61), strings.Repeat("x.", 125)}
	for range 20_000 {
		var text string
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		for _, pair := range [][2]Format{
			{DNSLabel, validation.IsDNS1123Label}, {DNSSubdomain, validation.IsDNS1123Subdomain},
			{LabelKey, content.IsLabelKey}, {LabelValue, content.IsLabelValue},
		} {
			if got, want := pair[0](text), pair[1](text); !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, want %q", text, got, want)
			}
		}
	}
}
