package clustertest

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/scheduler"
	"github.com/minicp-dev/minicp/scheduler/explain"
)

const slowToStop = "terminationGracePeriodSeconds: 30"

func TestTheMessageHasBothPasses(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.pod("filler", "3", "nodeName: a")
	c.pod("db", "0", "nodeName: a", "priorityClassName: p30")
	const full = "0/1 nodes are available: 1 Insufficient cpu. preemption: "
	for _, test := range []struct {
		pod  *corev1.Pod
		want string
	}{
		{newPod("averse", "2", "priorityClassName: p20", avoids("db", corev1.LabelHostname)), "0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules."},
		{newPod("equal", "2"), "0/1 nodes are available: 1 No preemption victims found for incoming pod."},
		{newPod("huge", "5", "priorityClassName: p20"), "0/1 nodes are available: 1 Preemption is not helpful for scheduling."},
		{newPod("polite", "2", "priorityClassName: never"), "not eligible due to preemptionPolicy=Never."},
	} {
		name := c.create(test.pod).Name
		equal(t, name+"'s condition", message(c.get(name)), full+test.want)
		equal(t, name+"'s event", c.events("default", name, "FailedScheduling")[0].Message, full+test.want)
		equal(t, name+"'s explanation", c.Explain("default", name).Message, full+test.want)
	}
	c.wantOn("filler", "a")

	// Once the real blocker has gone, preemption is tried again.
	c.remove("polite")
	c.remove("db")
	c.wantOn("averse", "a")
	c.wantGone("filler")
	equal(t, "the related object, within one namespace", c.events("default", "filler", "Preempted")[0].Related.Name, "averse")
}

func TestASlowVictim(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.pod("spared", "1", "nodeName: a", "priorityClassName: p10")
	c.pod("victim", "2", "nodeName: a", slowToStop)
	secret := newPod("secret", "3", "priorityClassName: p20")
	secret.Namespace = "red"
	c.create(secret)
	get := func() *corev1.Pod { return must(c.core.Pods("red").Get(t.Context(), "secret", metav1.GetOptions{})) }

	equal(t, "the nomination", get().Status.NominatedNodeName, "a")
	equal(t, "the message", message(get()),
		"0/1 nodes are available: 1 Insufficient cpu. preemption: found a potential placement for pod on node a, preempting 1 victims")
	equal(t, "the explanation", c.Explain("red", "secret").Summary, "is nominated to a, and waits for its victims to stop: default/victim")
	victim := c.get("victim")
	equal(t, "the victim is terminating", victim.DeletionTimestamp != nil, true)
	equal(t, "its condition", podstate.Condition(&victim.Status, corev1.DisruptionTarget).Reason, corev1.PodReasonPreemptionByScheduler)
	event := c.events("default", "victim", "Preempted")[0]
	equal(t, "its event", event.Message, fmt.Sprintf("Preempted by pod %s on node a", get().UID))
	equal(t, "the event's related object", event.Related, nil)

	c.pod("squatter", "1")
	c.wantPending("squatter", "Insufficient cpu")
	equal(t, "who is in the squatter's way", c.Explain("default", "squatter").On("a").Failures[0].Pods[0],
		explain.PodRef{Namespace: "red", Name: "secret", UID: get().UID, Priority: 20, Nominated: true})

	c.remove("victim")
	equal(t, "the preemptor's node", get().Spec.NodeName, "a")
	c.wantOn("spared", "a")
	gone := c.Explain("default", "victim")
	equal(t, "the victim's explanation", gone.Summary, "was preempted on a by red/secret")
	equal(t, "the preemptor's history", names(c.Explain("red", "secret").History[0].Victims), "victim")
}

func TestHigherPriorityPodTakesOverANomination(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.pod("victim", "2", "nodeName: a", slowToStop)
	c.pod("middle", "4", "priorityClassName: p10")
	c.pod("high", "4", "priorityClassName: p20")
	equal(t, "the lower nomination", c.get("middle").Status.NominatedNodeName, "")
	equal(t, "the higher nomination", c.get("high").Status.NominatedNodeName, "a")

	// A nomination reserves resources only while its pod exists.
	c.pod("low", "2")
	c.remove("high")
	equal(t, "the nomination, taken up again", c.get("middle").Status.NominatedNodeName, "a")
	c.wantOn("low", "")
	c.remove("middle")
	c.wantOn("low", "a")
}

func TestTieBreaks(t *testing.T) {
	t.Parallel()
	type placed struct{ name, cpu, class string }
	for rule, test := range map[string]struct{ winner, loser []placed }{
		"fewest budget violations":              {[]placed{{"w", "4", "p10"}}, []placed{{"guarded", "4", "p0"}}},
		"lowest top priority of the victims":    {[]placed{{"w1", "2", "p0"}, {"w2", "2", "p0"}}, []placed{{"l", "4", "p10"}}},
		"lowest sum of the victims' priorities": {[]placed{{"w1", "2", "p10"}, {"w2", "2", "p-5"}}, []placed{{"l1", "2", "p10"}, {"l2", "2", "p0"}}},
		"fewest victims":                        {[]placed{{"w", "4", "p10"}}, []placed{{"l1", "2", "p10"}, {"l2", "2", "p-5"}}},
		"latest start of the top victim":        {[]placed{{"w", "4", "p0"}}, []placed{{"l", "4", "p0"}}},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			c := start(t, scheduler.Config{})
			must(c.Client().PolicyV1().PodDisruptionBudgets("default").Create(t.Context(),
				parse[policyv1.PodDisruptionBudget](`{metadata: {name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}`), metav1.CreateOptions{}))
			for age, pods := range [][]placed{test.winner, test.loser} {
				node := []string{"winner", "loser"}[age]
				c.node(node, "z1")
				for _, p := range pods {
					pod := c.pod(p.name, p.cpu, "nodeName: "+node, "priorityClassName: "+p.class)
					pod.Status.StartTime = new(metav1.NewTime(c.Now().AddDate(0, 0, -age)))
					must(c.core.Pods("default").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
				}
			}
			high := newPod("high", "4", "priorityClassName: p30")
			explanation := c.ExplainNew(high)
			won, lost := explanation.On("winner").Preemption, explanation.On("loser").Preemption
			equal(t, "the winner", fmt.Sprint(won.Verdict, " by ", won.TieBreak), "Chosen by "+rule)
			equal(t, "the loser", fmt.Sprint(lost.Verdict, " by ", lost.TieBreak), "Lost by "+rule)
			equal(t, "a budget is named", fmt.Sprint(lost.Budgets) == "[default/guard]", rule == "fewest budget violations")

			c.create(high)
			c.wantOn("high", "winner")
			c.wantOn(test.loser[0].name, "loser")
		})
	}
}

func TestANominationByAnotherComponentReservesTheNode(t *testing.T) {
	t.Parallel()
	c := start(t, scheduler.Config{})
	c.node("a", "z1")
	c.pod("filler", "2", "nodeName: a")
	c.pod("large", "3")
	nominate := func(node string) {
		pod := c.get("large")
		pod.Status.NominatedNodeName = node
		must(c.core.Pods("default").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
		c.Settle()
	}
	nominate("a")
	c.pod("small", "1")
	c.wantPending("small", "Insufficient cpu")
	nominate("")
	c.wantOn("small", "a")
}
