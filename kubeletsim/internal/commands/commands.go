// Package commands tells package behavior what a container's commands do, by asking the shell.
package commands

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
)

// Predictor implements behavior.Commands.
type Predictor struct {
	// hasProgram is nil if no command can be run, as in a fleet on another cluster.
	hasProgram func(image string) bool
	known      *lru.Cache // of prediction, by the command's text
}

type prediction struct {
	behavior.Prediction
	// tool is the command that is missing.
	tool string
}

// New returns a predictor. Without hasProgram, a command that would have to be run is given the default behavior.
func New(hasProgram func(image string) bool) *Predictor { return &Predictor{hasProgram, lru.New(512)} }

// HasProgram implements behavior.Commands.
func (p *Predictor) HasProgram(image string) bool { return p.hasProgram != nil && p.hasProgram(image) }

// baseImage matches the images that have a shell and no entrypoint of their own.
var baseImage = regexp.MustCompile(`(^|/)(busybox|alpine|ubuntu|debian|centos|fedora|rockylinux|almalinux|amazonlinux|bash|ubi[^/]*|netshoot|[^/]*dnsutils|[^/]*toolbox)([:@][^/]*)?$`)

// subcommands are tools whose names many programs use for commands of their own.
var subcommands = []string{"cp", "find", "id", "ls", "mount", "mv", "rm", "sort", "stat", "sync", "test"}

// Of implements behavior.Commands. Most entrypoints run their arguments, so those count if they start with a tool.
func (*Predictor) Of(c *corev1.Container) []string {
	switch {
	case len(c.Command) > 0:
		return slices.Concat(c.Command, c.Args)
	case len(c.Args) == 0:
		if c.Stdin && (c.TTY && c.StdinOnce || baseImage.MatchString(c.Image)) {
			return []string{"sh"}
		}
	case shell.Has(c.Args[0]) && !slices.Contains(subcommands, c.Args[0]), strings.Contains(c.Args[0], "/") && !strings.HasPrefix(c.Args[0], "-") && mayBeMounted(c, c.Args[0]),
		len(c.Args[0]) > 0 && c.Args[0][0] != '-' && baseImage.MatchString(c.Image):
		return c.Args
	}
	return nil
}

// mayBeMounted reports whether a command may be a script in one of the container's volumes.
func mayBeMounted(c *corev1.Container, command string) bool {
	if !strings.Contains(command, "/") {
		return len(c.VolumeMounts) > 1 && slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "PATH" })
	} else if !path.IsAbs(command) {
		command = path.Join("/", c.WorkingDir, command)
	}
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(command+"/", strings.TrimSuffix(m.MountPath, "/")+"/")
	})
}

var variableReference = regexp.MustCompile(`\$\$|\$\([\w.-]+\)`)

// Predict implements behavior.Commands.
func (p *Predictor) Predict(c *corev1.Container, args []string) behavior.Prediction {
	if len(args) == 0 {
		return behavior.Prediction{}
	}
	// A program's own arguments change nothing, and would fill the cache.
	if !shell.Has(args[0]) {
		args = args[:1]
	}
	key := strings.Join(args, "\x00")
	cached, found := p.known.Get(key)
	if !found {
		cached = predict(args, variableReference.MatchString(key))
		p.known.Add(key, cached)
	}
	result := cached.(prediction)
	result.Live = result.Live || result.tool != "" && mayBeMounted(c, result.tool)
	if result.Live && p.hasProgram == nil {
		return behavior.Prediction{Missing: "a way to run commands on another cluster"}
	}
	return result.Prediction
}

func predict(args []string, hasVariables bool) prediction {
	dry := shell.Predict(args)
	p := prediction{Prediction: behavior.Prediction{Live: dry.Live || hasVariables, Endless: dry.Endless, Takes: dry.Takes, Code: int32(dry.Code)}}
	if dry.Forever {
		p.Takes, p.Code = behavior.Forever, 0
	}
	if dry.Lack != nil {
		p.tool, p.Missing, p.MissingCommand = dry.Lack.Command, dry.Lack.What, dry.Lack.Command != ""
	}
	for _, write := range dry.Output {
		p.Output = append(p.Output, behavior.Output(write))
	}
	return p
}
