package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/cmd/minicp/internal/configfile"
)

func TestFlagsWinOverKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(path, []byte("{apiVersion: minicp.dev/v1alpha1, kind: Cluster, podLimit: 7, unlimitedEviction: true}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{"": "7 true", "--pod-limit=9 --unlimited-eviction=false": "9 false"} {
		var o upOptions
		command := o.command()
		if err := command.ParseFlags(append(strings.Fields(args), "--ephemeral", "--config", path)); err != nil {
			t.Fatal(err)
		}
		if err := o.readSettings(command.Flags()); err != nil {
			t.Fatal(err)
		}
		must(o.carryOver())(t)
		must(o.buildConfig(nil))(t)()
		if got := fmt.Sprint(o.config.PodLimit, o.config.UnlimitedEviction); got != want {
			t.Errorf("%q gives %s, want %s", args, got, want)
		}
	}
}

func TestEveryFlagOfUpHasAKey(t *testing.T) {
	keyed := sets.New("detach", "config", "reset-setup")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[configfile.File]()) {
		keyed.Insert(field.Tag.Get("flag"))
	}
	flags := sets.New("")
	newUpCommand(nil).Flags().VisitAll(func(flag *pflag.Flag) { flags.Insert(flag.Name) })
	if differ := flags.SymmetricDifference(keyed); differ.Len() > 0 {
		t.Errorf("these are a flag or a key, but not both: %v", sets.List(differ))
	}
}
