package suggest

import "testing"

func TestCorrection(t *testing.T) {
	names := []string{"general", "gpu", "db", "eu-1a", "eu-1b", "m5.large"}
	for word, want := range map[string]string{
		"genral": "general", "GPU": "gpu", "geenral": "general", "general": "general", "spot": "", "x": "", "eu-1d": "", "m6.large": "",
	} {
		if got := Correction(word, names); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	for word, want := range map[string]string{"pools": "nodePools", "PROT": "port"} {
		if got := Nearest(word, []string{"port", "nodePools"}); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}
