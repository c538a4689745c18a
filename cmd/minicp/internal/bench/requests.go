package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/requestcount"
)

const userAgent = "minicp-bench"

// recording is a count of requests that a minicp cluster keeps.
type recording struct {
	client rest.Interface
	id     int
}

func startRecording(ctx context.Context, client rest.Interface) (recording, error) {
	r := recording{client: client}
	data, err := client.Post().AbsPath(requestcount.Path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &r.id)
	}
	return r, err
}

// read sends a GET, or a DELETE to end the recording.
func (r recording) read(ctx context.Context, method string) (counts requestcount.Counts, _ error) {
	data, err := r.client.Verb(method).AbsPath(requestcount.Path, strconv.Itoa(r.id)).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &counts)
	}
	return counts, err
}

// countRequests starts to count. The counts are empty if the cluster does not let this client have them.
func (r *run) countRequests(ctx context.Context) (stop func() requestcount.Counts) {
	if recording, err := startRecording(ctx, r.client.CoreV1().RESTClient()); err == nil {
		return func() requestcount.Counts {
			counts, _ := recording.read(context.WithoutCancel(ctx), "DELETE")
			return counts
		}
	}
	before := r.requestTotals(ctx)
	return func() (counts requestcount.Counts) {
		if before == nil {
			return counts
		}
		for key, total := range r.requestTotals(ctx) {
			total.Count, total.Failed = total.Count-before[key].Count, total.Failed-before[key].Failed
			if total.Count > 0 {
				counts.Requests = append(counts.Requests, total)
			}
		}
		counts.Sort()
		return counts
	}
}

// requestTotals reads apiserver_request_total, which does not tell clients apart. It returns nil if it cannot.
func (r *run) requestTotals(ctx context.Context) map[string]requestcount.Requests {
	text, err := r.client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil
	}
	verbs, totals := strings.NewReplacer("post", "create", "put", "update", "apply", "patch"), map[string]requestcount.Requests{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, pair := range metric.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		if labels["resource"] == "" {
			continue
		}
		verb, resource := verbs.Replace(strings.ToLower(labels["verb"])), path.Join(strings.TrimSuffix(labels["resource"]+"."+labels["group"], "."), labels["subresource"])
		total, count := totals[verb+" "+resource], int(metric.GetCounter().GetValue())
		total.Name, total.Verb, total.Resource, total.Count = "(all)", verb, resource, total.Count+count
		if labels["code"] >= "400" {
			total.Failed += count
		}
		totals[verb+" "+resource] = total
	}
	return totals
}

// awaitJoin starts the user's controller or scheduler, and returns once another client than the run's own watches something.
func (r *run) awaitJoin(ctx context.Context) error {
	if r.target.Join == nil {
		return nil
	}
	recording, err := startRecording(ctx, r.client.CoreV1().RESTClient())
	if err != nil {
		return err
	}
	if err := r.target.Join(); err != nil {
		return err
	}
	err = until(ctx, r.Patience, func(ctx context.Context) (bool, error) {
		r.Progress("waiting for a client to start a watch")
		counts, err := recording.read(ctx, "GET")
		return slices.ContainsFunc(counts.Requests, func(c requestcount.Requests) bool { return c.Verb == "watch" && isUsers(c.Client) }), err
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no client has started a watch within %s", r.Patience)
	} else if err != nil {
		return err
	}
	_, err = recording.read(ctx, "DELETE")
	return err
}
