package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
)

func TestFlagsWinOverKeys(t *testing.T) {
	file := &configfile.File{PodLimit: 7, UnlimitedEviction: true}
	for args, want := range map[string]string{"": "7 true", "--pod-limit=9 --unlimited-eviction=false": "9 false"} {
		var o upOptions
		command := o.command()
		if err := command.ParseFlags(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		o.merge(file, command.Flags())
		if got := fmt.Sprint(o.config.PodLimit, o.config.UnlimitedEviction); got != want {
			t.Errorf("%q gives %s, want %s", args, got, want)
		}
	}
}
