package simulated

import (
	"cmp"
	"context"
	"path"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/objectbehavior"
	"github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel"
)

func objectBehaviors() registry.Declaration {
	type T = *objectbehavior.ObjectBehavior
	spec := registry.At(func(b T) *objectbehavior.ObjectBehaviorSpec { return &b.Spec })
	return registry.Kind[T]{
		GroupVersion: objectbehavior.GroupVersion, Plural: objectbehavior.Behaviors.Resource,
		NewGeneration: spec.Changed, ResetFields: []string{"status"},
		PrepareCreate: func(r registry.Request, b T) { b.Status.Author = authorOf(r) },
		PrepareUpdate: func(r registry.Request, b, old T) {
			if b.Status = old.Status; spec.Changed(b, old) {
				b.Status.Author = authorOf(r)
			}
		},
		Validate: func(root *check.Field, b T) {
			_, errs := behaviorcel.Compile(b)
			root.Add(errs...)
		},
		Columns: []registry.Column[T]{
			registry.Text("Resource", func(b T) string { return b.Spec.Resource }),
			registry.Text("Selector", func(b T) string { return metav1.FormatLabelSelector(b.Spec.Selector) }),
			registry.Text("After", func(b T) string { return cmp.Or(b.Spec.After, "0s") }),
			registry.Text("Author", func(b T) string { return b.Status.Author.Username }),
			registry.Age[T](),
		},
	}
}

func authorOf(ctx context.Context) (author authenticationv1.UserInfo) {
	who, ok := request.UserFrom(ctx)
	if !ok {
		return author
	}
	author = authenticationv1.UserInfo{Username: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range who.GetExtra() {
		author.Extra[key] = values
	}
	return author
}

func objectBehaviorRecords() registry.Declaration {
	type T = *objectbehavior.ObjectBehaviorRecord
	return registry.Kind[T]{
		GroupVersion: objectbehavior.GroupVersion, Plural: objectbehavior.Records.Resource,
		Validate: func(root *check.Field, r T) {
			root.At("object.resource").RequireIf(r.Object.Resource == "", "")
			root.At("object.name").RequireIf(r.Object.Name == "", "")
		},
		Columns: []registry.Column[T]{
			registry.Text("Object", func(r T) string { return path.Join(r.Object.Resource, r.Object.Namespace, r.Object.Name) }),
			registry.Text("Runs", func(r T) string {
				var runs []string
				for _, run := range r.Runs {
					state := "failed"
					if run.Done {
						state = "done"
					} else if run.Unmatched {
						state = "unmatched"
					} else if run.Pending() {
						state = "pending"
					}
					runs = append(runs, run.Behavior+"="+state)
				}
				return strings.Join(runs, ",")
			}),
			registry.Age[T](),
		},
	}
}
