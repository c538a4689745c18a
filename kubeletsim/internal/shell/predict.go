package shell

import (
	"context"
	"errors"
	"time"

	"github.com/minicp-dev/minicp/internal/delay"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// Prediction is what a command will do, as far as its text alone decides that.
type Prediction struct {
	// Live says that it depends on its container, and has to be run. Of the rest, only Endless holds then.
	Live bool
	// Endless says that it is in a loop that changes nothing but its output.
	Endless bool
	// Takes is how long it runs until it exits with Code or reaches Lack. Forever says that it does neither.
	Takes   time.Duration
	Forever bool
	Code    int
	Lack    *Lack
	Output  []Output
}

// Output is a write, at some time after the start.
type Output struct {
	After  time.Duration
	Text   string
	Stderr bool
}

var (
	errLive    = errors.New("the command depends on its container")
	errForever = errors.New("the command never ends")
)

// dryRun is the state of a prediction.
type dryRun struct {
	Prediction
	bytes int
	// changes counts the changes to the shell's state.
	changes    int
	readsClock bool
	abort      func(error)
}

// Predict runs a command in no time, and without a container. That spares most containers a goroutine, and gives them
// a timeline that a restart of minicp does not disturb.
//
// For example, sh -c "echo hi; sleep 5 && exit 3" writes hi, takes 5s and exits with 3. sh -c "cat /etc/config/x" is Live.
func Predict(args []string) Prediction {
	if !Has(args[0]) {
		return Prediction{Lack: missingTool(args[0])}
	}
	dry := &dryRun{}
	j := &job{Process: Process{Args: args, Stdout: dryStream{dry, false}, Stderr: dryStream{dry, true}, Assume: true}, dry: dry}
	s := j.newShell(context.Background(), vfs.FS{})
	defer j.abort(nil)
	dry.abort = j.abort
	result := j.run(s)
	dry.Code, dry.Lack = result.Code, result.Lack
	dry.Forever = errors.Is(context.Cause(j.ctx), errForever)
	dry.Live = errors.Is(context.Cause(j.ctx), errLive) || dry.readsClock
	return dry.Prediction
}

// dryStream is the standard output or the standard error of a prediction.
type dryStream struct {
	*dryRun
	stderr bool
}

func (d dryStream) Write(data []byte) (int, error) {
	const maxBytes = 16 << 10
	if d.bytes += len(data); d.bytes > maxBytes {
		d.abort(errLive)
	} else {
		d.Output = append(d.Output, Output{d.Takes, string(data), d.stderr})
	}
	return len(data), nil
}

func (d *dryRun) sleep(j *job, length time.Duration) error {
	if length > delay.Max {
		j.abort(errForever)
	} else {
		d.Takes = min(d.Takes+length, delay.Max)
	}
	return context.Cause(j.ctx)
}

// loopMark is the state at the start of a loop's iteration.
type loopMark struct{ changes, bytes int }

// iterate ends the prediction if an iteration has changed nothing, since all later ones will do the same.
func (d *dryRun) iterate(previous *loopMark, iteration int) {
	if d == nil {
		return
	}
	if iteration > 1 && previous.changes == d.changes {
		if d.Endless = true; previous.bytes == d.bytes {
			d.abort(errForever)
		}
		d.abort(errLive)
	}
	*previous = loopMark{d.changes, d.bytes}
}

func (d *dryRun) changed() {
	if d != nil {
		d.changes++
	}
}

// needContainer ends a prediction, and returns an error in that case.
func (j *job) needContainer() error {
	if j.dry == nil {
		return nil
	}
	j.abort(errLive)
	return errLive
}
