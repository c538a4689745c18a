package scenarios

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/controlplane/cptest"
	"github.com/minicp-dev/minicp/internal/podstate"
)

const binderUser = "system:serviceaccount:kube-system:persistent-volume-binder"

// makePair makes a volume and a claim of one name. Bit 0 of how has the claim name the
// volume, bit 1 has the volume name the claim, and bit 2 makes the claim first.
func makePair(t testing.TB, client kubernetes.Interface, name string, how int) error {
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
	if how&1 != 0 {
		// A class of its own keeps the volume from the claims that take any.
		claim.Spec.VolumeName, claim.Spec.StorageClassName, volume.Spec.StorageClassName = name, &name, name
	}
	if how&2 != 0 {
		volume.Spec.ClaimRef, claim.Spec.StorageClassName, volume.Spec.StorageClassName = &corev1.ObjectReference{Namespace: "default", Name: name}, &name, name
	}
	for _, ofClaim := range []bool{how&4 != 0, how&4 == 0} {
		var err error
		if ofClaim {
			_, err = client.CoreV1().PersistentVolumeClaims("default").Create(t.Context(), claim, metav1.CreateOptions{})
		} else {
			_, err = client.CoreV1().PersistentVolumes().Create(t.Context(), volume, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkBinds returns how many pairs are Bound. takers remembers the claim that each volume was ever given to.
func checkBinds(t *testing.T, client kubernetes.Interface, takers map[string]types.UID) (bound int) {
	t.Helper()
	// Claims are written after their volumes, so they are read before them.
	claims, err := client.CoreV1().PersistentVolumeClaims("default").List(t.Context(), metav1.ListOptions{})
	must(t, err)
	list, err := client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	volumes := map[string]corev1.PersistentVolume{}
	for _, volume := range list.Items {
		volumes[volume.Name] = volume
	}
	for _, claim := range claims.Items {
		if !metav1.HasAnnotation(claim.ObjectMeta, "pv.kubernetes.io/bind-completed") {
			continue
		}
		volume := volumes[claim.Spec.VolumeName]
		if taker, ok := takers[volume.Name]; (ok && taker != claim.UID) || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
			t.Fatalf("claim %s has volume %s, which is another's: %v", claim.Name, volume.Name, volume.Spec.ClaimRef)
		}
		if takers[volume.Name] = claim.UID; claim.Status.Phase == corev1.ClaimBound && volume.Status.Phase == corev1.VolumeBound {
			bound++
		}
	}
	return bound
}

func binderAlone() controlplane.Config {
	return controlplane.Config{Nodes: controlplane.NoNodes, Controllers: []string{"persistentvolume-binder"}}
}

// TestBindSurvivesAFaultAfterAnyWrite has each of a bind's four writes meet conflicts, lost replies and a restart.
func TestBindSurvivesAFaultAfterAnyWrite(t *testing.T) {
	t.Parallel()
	writes := []string{"persistentvolumes", "persistentvolumeclaims", "persistentvolumes/status", "persistentvolumeclaims/status"}
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			cluster, err := controlplane.Start(t.Context(), binderAlone())
			must(t, err)
			t.Cleanup(func() {
				if cluster != nil {
					must(t, cluster.Close())
				}
			})
			inject := func(fault controlplane.Fault) controlplane.Injection {
				fault.User, fault.Verb = binderUser, "update"
				injection, err := cluster.Inject(fault)
				must(t, err)
				return injection
			}
			random, takers, pairs := rand.New(rand.NewPCG(seed, 0)), map[string]types.UID{}, 0
			for _, write := range writes {
				faults := []controlplane.Injection{
					inject(controlplane.Fault{Resource: write, Status: http.StatusInternalServerError}),
					inject(controlplane.Fault{Status: http.StatusConflict, Probability: 0.2, Seed: random.Uint64()}),
					inject(controlplane.Fault{LoseReply: true, Probability: 0.3, Seed: random.Uint64()}),
				}
				client := kubernetes.NewForConfigOrDie(cluster.RESTConfig())
				for _, how := range random.Perm(8) {
					must(t, makePair(t, client, fmt.Sprint("pair-", pairs), how))
					pairs++
				}
				must(t, cluster.Settle(t.Context()))
				if bound := checkBinds(t, client, takers); bound != pairs-8 || faults[0].Fired() == 0 {
					t.Fatalf("%d of %d are Bound although %s cannot be written", bound, pairs, write)
				}
				cluster, err = cluster.Restart(t.Context())
				must(t, err)
				client = kubernetes.NewForConfigOrDie(cluster.RESTConfig())
				for _, fault := range faults {
					checkBinds(t, client, takers)
					fault.Remove()
					must(t, cluster.Advance(t.Context(), 3*time.Minute))
				}
				if bound := checkBinds(t, client, takers); bound != pairs {
					t.Fatalf("%d of %d are Bound after faults at %s", bound, pairs, write)
				}
			}
		})
	}
}

func TestConflictIsRetriedWithoutTheClock(t *testing.T) {
	t.Parallel()
	config := binderAlone()
	config.Faults = []controlplane.Fault{{User: binderUser, Verb: "update", Resource: "persistentvolumes", Status: http.StatusConflict, Times: 3}}
	cp := cptest.Start(t, config)
	must(t, makePair(t, cp.Client(), "late", 4))
	cp.Settle()
	if checkBinds(t, cp.Client(), map[string]types.UID{}) != 1 {
		t.Error("the claim is not Bound once the cluster is idle")
	}
}

// BenchmarkLateVolume times a claim, then its volume, and their bind.
func BenchmarkLateVolume(b *testing.B) {
	for _, conflicts := range []int{0, 1} {
		b.Run(fmt.Sprint("conflicts=", conflicts), func(b *testing.B) {
			cluster, err := controlplane.Start(b.Context(), binderAlone())
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = cluster.Close() }()
			client := kubernetes.NewForConfigOrDie(cluster.RESTConfig())
			for i := 0; b.Loop(); i++ {
				if conflicts > 0 {
					_, err = cluster.Inject(controlplane.Fault{User: binderUser, Verb: "update", Resource: "persistentvolumes", Status: http.StatusConflict, Times: conflicts})
				}
				if err := errors.Join(err, makePair(b, client, fmt.Sprint("pair-", i), 4), cluster.Settle(b.Context())); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestBinderNeverConflictsWithItself(t *testing.T) {
	t.Parallel()
	const pairs = 500
	config := binderAlone()
	config.AuditLog = filepath.Join(t.TempDir(), "audit.log")
	cp := cptest.Start(t, config)
	var clients errgroup.Group
	clients.SetLimit(32)
	for i := range pairs {
		clients.Go(func() error { return makePair(t, cp.Client(), fmt.Sprint("pair-", i), i%8) })
	}
	must(t, clients.Wait())
	cp.Settle()
	if bound := checkBinds(t, cp.Client(), map[string]types.UID{}); bound != pairs {
		t.Errorf("%d are Bound, want %d", bound, pairs)
	}
	log, err := os.ReadFile(config.AuditLog)
	must(t, err)
	writes := 0
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, binderUser) && strings.Contains(line, `"verb":"update"`) {
			if writes++; strings.Contains(line, `"code":409`) {
				t.Fatalf("the binder met a conflict: %s", line)
			}
		}
	}
	if writes < 3*pairs {
		t.Errorf("the audit log has only %d of the binder's writes", writes)
	}
}

func TestPodAndClaimComeBackAHundredTimes(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{})
	cp.ApplyYAML(setWithVolumes(1))
	pods, claims := cp.Client().CoreV1().Pods("default"), cp.Client().CoreV1().PersistentVolumeClaims("default")
	var oldPod, oldClaim types.UID
	for round := range 101 {
		cp.Settle()
		pod, err := pods.Get(t.Context(), "db-0", metav1.GetOptions{})
		must(t, err)
		claim, err := claims.Get(t.Context(), "data-db-0", metav1.GetOptions{})
		must(t, err)
		// A successor that started before the claim was deleted keeps it, as any running pod does.
		kept := round%2 == 0 && claim.DeletionTimestamp != nil
		if !podstate.Ready(pod) || pod.UID == oldPod || claim.Status.Phase != corev1.ClaimBound || (claim.UID == oldClaim && !kept) {
			t.Fatalf("round %d ends with the pod %+v and the claim %+v", round, pod.Status, claim)
		}
		oldPod, oldClaim = pod.UID, claim.UID
		for _, ofClaim := range []bool{round%2 == 0, round%2 != 0} {
			if ofClaim {
				must(t, claims.Delete(t.Context(), claim.Name, metav1.DeleteOptions{}))
			} else {
				must(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
			}
		}
	}
}

func TestStandardClassIsMadeOnlyOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for start, c := range []struct {
		dir, part string
		want      int
	}{{dir, "provisioner", 1}, {dir, "provisioner", 0}, {"", "persistentvolume-binder", 0}} {
		cluster, err := controlplane.Start(t.Context(), controlplane.Config{DataDir: c.dir, Controllers: []string{c.part}})
		must(t, err)
		classes := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).StorageV1().StorageClasses()
		list, err := classes.List(t.Context(), metav1.ListOptions{})
		must(t, errors.Join(err, classes.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), cluster.Close()))
		if len(list.Items) != c.want {
			t.Errorf("start %d has %d classes, want %d", start, len(list.Items), c.want)
		}
	}
}

func TestOnlyNamedProvisionersAreSimulated(t *testing.T) {
	t.Parallel()
	cp := cptest.Start(t, controlplane.Config{Provisioners: []string{"rancher.io/local-path"}})
	for name, c := range map[string]struct {
		provisioner string
		want        corev1.PersistentVolumeClaimPhase
	}{"named": {"rancher.io/local-path", corev1.ClaimBound}, "other": {"ebs.csi.aws.com", corev1.ClaimPending}} {
		cp.ApplyYAML(fmt.Sprintf(`apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %[1]s}
provisioner: %[2]s
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`, name, c.provisioner))
		cp.Settle()
		claim, err := cp.Client().CoreV1().PersistentVolumeClaims("default").Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		if claim.Status.Phase != c.want || claim.Annotations["volume.kubernetes.io/storage-provisioner"] != c.provisioner {
			t.Errorf("claim %s is %s, with %v", name, claim.Status.Phase, claim.Annotations)
		}
	}
}
