package behavior

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestWhatWins(t *testing.T) {
	var rules Rules
	for name, spec := range map[string]PodBehaviorSpec{
		"a": {StartDelay: "1s", StopDelay: "1s", ImagePull: "1s", RunFor: "1s"},
		"b": {StopDelay: "2s", ImagePull: "2s", Images: []string{"example.com/*/db"}},
		"c": {StopDelay: "9s", Namespaces: []string{"other"}},
		"d": {StopDelay: "9s", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "other"}}},
		"e": {StopDelay: "9s", Images: []string{"db"}},
	} {
		rules.Follow(nil, &PodBehavior{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		Prefix + "image-pull": "3s", Prefix + "run-for": "3s", Prefix + "run-for.db": "4s",
	}}}
	s := rules.Script(pod, &corev1.Container{Name: "db", Image: "example.com/team/db:1", Command: []string{"sleep", "99"}}, Main)
	if got := []time.Duration{s.StartDelay, s.StopDelay, s.PullTime, s.RunFor}; !slices.Equal(got, []time.Duration{1e9, 2e9, 3e9, 4e9}) {
		t.Errorf("got %v, want 1s from a rule, 2s from a later one, 3s from an annotation and 4s from the container's", got)
	}
	if s := rules.Script(pod, &corev1.Container{Name: "init"}, Init); s.RunFor != 0 || s.PullTime != 3*time.Second {
		t.Errorf("an init container runs for %s and pulls for %s, want 0s and 3s", s.RunFor, s.PullTime)
	}
}

func TestAShortImageNameMatchesItsLongForm(t *testing.T) {
	var rules Rules
	rules.Follow(nil, &PodBehavior{Spec: PodBehaviorSpec{Images: []string{"redis"}, StartDelay: "1s"}})
	for image, want := range map[string]time.Duration{"redis": 1e9, "docker.io/library/redis:7": 1e9, "docker.io/redis": 1e9, "example.com/redis": 0} {
		if got := rules.Script(&corev1.Pod{}, &corev1.Container{Image: image}, Main).StartDelay; got != want {
			t.Errorf("%s starts after %s, want %s", image, got, want)
		}
	}
}

func TestMalformedAnnotationsNameTheFieldAndAnExample(t *testing.T) {
	for key, value := range map[string]string{
		"readiness-probe": "fail:5s", "liveness-probe": "fail,pass", "startup-probe": strings.Repeat("fail:1s,", MaxSteps) + "pass",
		"run-for.app": "5", "stop-delay": "-1s", "exit-code": "256", "image-pull": "slow", "cpu-usage": "1e999999999", "memory-usage": "-1",
		"image-user": "-1",
	} {
		errs, _ := CheckAnnotations(map[string]string{Prefix + key: value}, &corev1.PodSpec{}, field.NewPath("annotations"))
		if len(errs) != 1 || errs[0].Field != "annotations["+Prefix+key+"]" || !strings.Contains(errs[0].Detail, "for example") {
			t.Errorf("%s: %s gives %v", key, value, errs)
		}
	}
	errs, warnings := CheckAnnotations(map[string]string{Prefix + "runfor": "1s", Prefix + "readiness-probe": "fail"},
		&corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}, nil)
	if len(errs) != 1 || len(warnings) != 1 || !strings.Contains(warnings[0], "readinessProbe") {
		t.Errorf("a misspelt key and an idle one give %v and %q", errs, warnings)
	}
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"fail:5s,pass", "1,oom,0", "sleep 1; exit 3", "64Mi", "fail:0s,pass:0s,fail"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range settings {
			var script Script
			if s.apply(&script, text) != nil {
				continue
			}
			if age, ever := script.Readiness.Next(time.Second, false); ever && (age < time.Second || script.Readiness.Passes(age)) {
				t.Errorf("%q fails next at %s, but passes then", text, age)
			}
			if script.RunFor < 0 || script.StartDelay < 0 || script.StopDelay < 0 || script.PullTime < 0 {
				t.Errorf("%s: %q gives a negative duration", s.annotation, text)
			}
		}
	})
}

func TestRangesAreStableForAContainerAndDifferBetweenPods(t *testing.T) {
	script := func(uid string) Script {
		return new(Rules).Script(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Annotations: map[string]string{
			Prefix + "start-delay": "1s..1m", Prefix + "run-for": "1s..1m", Prefix + "readiness-probe": "fail:normal(1m, 1s),pass",
		}}}, &corev1.Container{Name: "app"}, Main)
	}
	a, again, b := script("a"), script("a"), script("b")
	if a.StartDelay != again.StartDelay || a.StartDelay == b.StartDelay || a.StartDelay == a.RunFor || a.StartDelay < time.Second || a.StartDelay > time.Minute {
		t.Errorf("start delays are %s, %s again and %s for another pod, and the run takes %s", a.StartDelay, again.StartDelay, b.StartDelay, a.RunFor)
	}
	if a.Readiness.Passes(50*time.Second) || !a.Readiness.Passes(70*time.Second) {
		t.Errorf("the timeline is %v", a.Readiness)
	}
}
