package term

import "testing"

func TestEscapeExcept(t *testing.T) {
	if got, want := EscapeExcept("größe\t\x1b[2J\u202e\n", "\t"), "größe\t"+`\x1b[2J\u202e\n`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
