package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// option takes a leading "-name" off args, if there is one.
func option(args []string) (name string, rest []string) {
	if name, ok := strings.CutPrefix(args[0], "-"); ok {
		return name, args[1:]
	}
	return "", args
}

// apply FILE
func (s *script) apply(args []string) error {
	for document := range strings.SplitSeq(os.Expand(s.ts.ReadFile(args[0]), s.ts.Getenv), "\n---\n") {
		obj := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), obj); err != nil {
			return err
		}
		resource, namespaced := s.resource(func(r metav1.APIResource) bool { return r.Kind == obj.GetKind() }, obj.GetKind())
		if _, err := resource.Apply(s.ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "script", Force: true}); err != nil {
			return fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		if !namespaced && s.own == nil {
			s.ts.Defer(func() { _ = resource.Delete(context.Background(), obj.GetName(), metav1.DeleteOptions{}) })
		}
	}
	return nil
}

// patch [-SUBRESOURCE] TARGET YAML is a merge patch. "@FILE" stands for the file's text.
func (s *script) patch(args []string) error {
	subresource, args := option(args)
	text := args[1]
	if file, ok := strings.CutPrefix(text, "@"); ok {
		text = s.ts.ReadFile(file)
	}
	body, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return err
	}
	t := s.target(args[0])
	return t.each(s.ctx, func(obj *unstructured.Unstructured) error {
		_, err := t.resource.Patch(s.ctx, obj.GetName(), types.MergePatchType, body, metav1.PatchOptions{}, strings.Fields(subresource)...)
		return err
	})
}

// delete [-Foreground|-Orphan|-Now] TARGET. -Now skips the grace period.
func (s *script) delete(args []string) error {
	mode, args := option(args)
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if mode == "Now" {
		options.GracePeriodSeconds = new(int64(0))
	} else if mode != "" {
		options.PropagationPolicy = new(metav1.DeletionPropagation(mode))
	}
	t := s.target(args[0])
	return t.each(s.ctx, func(obj *unstructured.Unstructured) error {
		return t.resource.Delete(s.ctx, obj.GetName(), options)
	})
}

// bind POD NODE
func (s *script) bind(args []string) error {
	return s.typed.CoreV1().Pods(s.namespace).Bind(s.ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: args[0]}, Target: corev1.ObjectReference{Kind: "Node", Name: args[1]},
	}, metav1.CreateOptions{})
}

// evict POD
func (s *script) evict(args []string) error {
	return s.typed.PolicyV1().Evictions(s.namespace).Evict(s.ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: args[0]}})
}

// own DEPENDENT OWNER... sets blocking owner references.
func (s *script) adopt(args []string) error {
	var owners []metav1.OwnerReference
	for _, owner := range args[1:] {
		if err := s.target(owner).each(s.ctx, func(obj *unstructured.Unstructured) error {
			owners = append(owners, metav1.OwnerReference{
				APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind(), Name: obj.GetName(), UID: obj.GetUID(), BlockOwnerDeletion: new(true),
			})
			return nil
		}); err != nil {
			return err
		}
	}
	list, err := json.Marshal(owners)
	if err != nil {
		return err
	}
	return s.patch([]string{args[0], fmt.Sprintf(`{"metadata": {"ownerReferences": %s}}`, list)})
}

// undo KIND/NAME REVISION restores a ControllerRevision, as kubectl rollout undo does.
func (s *script) undo(args []string) error {
	revisions, err := s.typed.AppsV1().ControllerRevisions(s.namespace).List(s.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	t := s.target(args[0])
	for _, revision := range revisions.Items {
		if strconv.FormatInt(revision.Revision, 10) == args[1] && metav1.GetControllerOf(&revision).Name == t.name {
			_, err := t.resource.Patch(s.ctx, t.name, types.StrategicMergePatchType, revision.Data.Raw, metav1.PatchOptions{})
			return err
		}
	}
	return errors.New("no such revision")
}

// await TARGET TEMPLATE LINE... waits until the objects render as exactly these lines, in any order.
func (s *script) await(args []string) error {
	want := slices.Sorted(slices.Values(args[2:]))
	if lines, err := s.target(args[0]).await(s.ctx, args[1], func(lines []string) bool { return slices.Equal(lines, want) }); err != nil {
		return fmt.Errorf("last saw %q: %w", lines, err)
	}
	return nil
}

// check TARGET TEMPLATE LINE... is await for a state that must also last.
func (s *script) check(args []string) error {
	if err := s.await(args); err != nil {
		return err
	}
	if err := s.advance([]string{"0s"}); err != nil {
		return err
	}
	lines, _, err := s.target(args[0]).render(s.ctx, args[1])
	if err == nil && !slices.Equal(lines, slices.Sorted(slices.Values(args[2:]))) {
		err = fmt.Errorf("it went on to %q", lines)
	}
	return err
}

// event REGEXP waits for an event that matches as "Type Reason Kind/name: message".
func (s *script) event(args []string) error {
	pattern, err := regexp.Compile(args[0])
	if err != nil {
		return err
	}
	lines, err := s.target("events").await(s.ctx, "{.type} {.reason} {.involvedObject.kind}/{.involvedObject.name}: {.message}",
		func(lines []string) bool { return slices.ContainsFunc(lines, pattern.MatchString) })
	if err != nil {
		return fmt.Errorf("last saw:\n%s\n%w", strings.Join(lines, "\n"), err)
	}
	return nil
}

// read VARIABLE TARGET TEMPLATE sets a variable to the first line that is not empty, once there is one.
func (s *script) read(args []string) error {
	_, err := s.target(args[1]).await(s.ctx, args[2], func(lines []string) bool {
		i := slices.IndexFunc(lines, func(line string) bool { return line != "" })
		if i >= 0 {
			s.ts.Setenv(args[0], lines[i])
		}
		return i >= 0
	})
	return err
}

// advance DURATION lets time pass, and the cluster settle.
func (s *script) advance(args []string) error {
	d, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	if s.own != nil {
		return s.own.Advance(s.ctx, d)
	}
	// Another cluster has no clock to move, and does not tell when it is idle.
	time.Sleep(d + time.Second)
	return nil
}

// node stop|start NAME works on minicp only.
func (s *script) node(args []string) error {
	if args[0] == "stop" {
		return s.own.StopNode(s.ctx, args[1])
	}
	return s.own.StartNode(s.ctx, args[1])
}
