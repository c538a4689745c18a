package operator

import (
	"context"
	"errors"
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/minicp-dev/minicp/controlplane/cptest"
)

// oneBackup asks for one backup, and expects one Job, which the status names.
func oneBackup(nameBackup func(*Database, *batchv1.Job)) cptest.Scenario {
	return cptest.Scenario{
		Template: template,
		Setup: func(_ *testing.T, cp *cptest.Cluster) *rest.Config {
			cp.Webhooks().Serve(admission.WithValidator(scheme, validator{}))
			return cp.ServiceAccount("operator", "operator")
		},
		Controller: func(ctx context.Context, config *rest.Config) error {
			// Databases are read past the cache, so that it takes a crash to miss one's own status write.
			options := managerOptions()
			options.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&Database{}}}
			manager, err := ctrl.NewManager(config, options)
			if err != nil {
				return err
			}
			if err := addController(manager, nameBackup); err != nil {
				return err
			}
			return manager.Start(ctx)
		},
		Run: func(t *testing.T, cp *cptest.Cluster) { must(t, adminOf(t, cp).Create(t.Context(), database(1, 1))) },
		Invariant: func(t *testing.T, cp *cptest.Cluster) error {
			var jobs batchv1.JobList
			must(t, adminOf(t, cp).List(t.Context(), &jobs))
			named := cptest.Await(cp, "database/orders", func(*Database) bool { return true }).Status.BackupJob
			if len(jobs.Items) != 1 || jobs.Items[0].Name != named {
				return fmt.Errorf("there are %d backup Jobs, and the status names %q", len(jobs.Items), named)
			}
			return nil
		},
	}
}

func TestOneBackupWhereverTheOperatorCrashes(t *testing.T) {
	t.Parallel()
	cptest.CrashAtEveryWrite(t, oneBackup(nameByNumber))
}

// This is the bug that the test above guards against. A generated name is stored only
// by the status write that follows, so an operator that stops in between creates a second Job.
func TestGeneratedNamesWouldBackUpTwice(t *testing.T) {
	t.Parallel()
	generated := func(db *Database, job *batchv1.Job) { job.GenerateName = db.Name + "-backup-" }
	err := cptest.TryCrashAtEveryWrite(t, oneBackup(generated))
	crash, ok := errors.AsType[*cptest.CrashError](err)
	if !ok || crash.Crash != cptest.CrashAfter || crash.Request != "POST /apis/batch/v1/namespaces/default/jobs" {
		t.Fatalf("got %v, want a failure just after the Job's creation", err)
	}
	t.Log(err)
}
