package spelling

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"general", "gpu", "db", "eu-1a", "eu-1b", "m5.large"}
	for word, want := range map[string]string{
		"genral": "general", "GPU": "gpu", "geenral": "general", "general": "general", "spot": "", "x": "", "eu-1d": "", "m6.large": "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}
