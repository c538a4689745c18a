package cptest

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
)

// Behavior is what some containers do. Unset fields change nothing.
type Behavior struct {
	// These pick the containers; empty picks all. In an image, * stands for any text.
	Namespace string
	Labels    map[string]string
	Image     string

	// A probe's outcome is "pass", "fail", or a timeline such as "fail:5s,pass".
	ReadinessProbe, LivenessProbe, StartupProbe string
	StartDelay, RunFor, StopDelay               time.Duration
	// ExitCode is a number, "oom", or one for each attempt, such as "1,1,0".
	ExitCode string
	// ImagePull is "fail", or how long it takes.
	ImagePull string
	// ImageUser is the UID or the name that the image runs as.
	ImageUser             string
	CPUUsage, MemoryUsage string
	Log                   string
	// Script is a shell script to run in place of the command.
	Script string
}

// Behave makes containers behave so, running ones too, whoever created their pods.
// A later call wins over an earlier one. It returns a function that undoes it.
func (c *Cluster) Behave(b Behavior) (undo func()) {
	c.t.Helper()
	name := fmt.Sprintf("cptest-%06d", c.behaviors.Add(1))
	rules := c.dynamic.Resource(behavior.GroupVersion.WithResource("podbehaviors"))
	c.must("setting a behaviour", func(ctx context.Context) error {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&behavior.PodBehavior{
			TypeMeta:   metav1.TypeMeta{APIVersion: behavior.GroupVersion.String(), Kind: "PodBehavior"},
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: b.spec(),
		})
		if err == nil {
			_, err = rules.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
		}
		return err
	})
	return func() {
		c.t.Helper()
		c.must("undoing a behaviour", func(ctx context.Context) error { return rules.Delete(ctx, name, metav1.DeleteOptions{}) })
	}
}

func (b Behavior) spec() behavior.PodBehaviorSpec {
	list := func(text string) []string {
		if text == "" {
			return nil
		}
		return []string{text}
	}
	duration := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	value := func(text string) *intstr.IntOrString {
		if text == "" {
			return nil
		}
		return new(intstr.FromString(text))
	}
	return behavior.PodBehaviorSpec{
		Namespaces: list(b.Namespace), Selector: &metav1.LabelSelector{MatchLabels: b.Labels}, Images: list(b.Image),
		ReadinessProbe: b.ReadinessProbe, LivenessProbe: b.LivenessProbe, StartupProbe: b.StartupProbe,
		StartDelay: duration(b.StartDelay), RunFor: duration(b.RunFor), StopDelay: duration(b.StopDelay),
		ExitCode: value(b.ExitCode), ImagePull: b.ImagePull, ImageUser: value(b.ImageUser),
		CPUUsage: value(b.CPUUsage), MemoryUsage: value(b.MemoryUsage), Log: b.Log, Script: b.Script,
	}
}
