package behavior

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minicp-dev/minicp/internal/delay"
)

// outcome is how long a command would run, and its exit code.
type outcome struct {
	takes time.Duration // or Forever
	code  int32
}

// interpret predicts the outcome of a command, without running anything. It understands true, false, exit N and sleep
// N, either bare or under sh -c, where they may be joined by ; or && and mixed with echo and set.
//
// For example, sh -c "echo hi; sleep 5 && exit 3" takes 5s and exits with 3.
func interpret(words []string) (result outcome, understood bool) {
	text, strict, scripted := shellScript(words)
	if !scripted {
		result, _, understood = interpretSimple(words)
		return result, understood
	}
	commands, ok := split(text)
	if !ok {
		return outcome{}, false
	}
	for i := 0; i < len(commands); i++ {
		words, replaces := commands[i].words, false
		switch words[0] {
		case "set":
			strict = strict || slices.ContainsFunc(words[1:], func(w string) bool { return w == "errexit" || w[0] == '-' && strings.Contains(w, "e") })
			fallthrough
		case "echo", "printf", "date", ":":
			result.code = 0
			continue
		case "exec":
			words, replaces = words[1:], true
		}
		step, last, ok := interpretSimple(words)
		if !ok || step.takes == Forever {
			return step, ok
		}
		result, understood = outcome{min(result.takes+step.takes, delay.Max), step.code}, true
		if last || replaces || strict && step.code != 0 && !commands[i].joined {
			break
		}
		for step.code != 0 && i < len(commands) && commands[i].joined {
			i++
		}
	}
	return result, understood
}

func interpretSimple(words []string) (result outcome, last, understood bool) {
	if len(words) == 0 || len(words) > 2 {
		return result, false, false
	}
	switch name := path.Base(words[0]); {
	case len(words) == 1 && (name == "true" || name == "exit"):
		return result, name == "exit", true
	case len(words) == 1 && name == "false":
		return outcome{code: 1}, false, true
	case len(words) == 2 && name == "exit":
		code, err := strconv.ParseUint(words[1], 10, 32)
		return outcome{code: int32(code % 256)}, true, err == nil
	case len(words) == 2 && name == "sleep":
		result.takes, understood = sleepTime(words[1])
	}
	return result, false, understood
}

func sleepTime(text string) (time.Duration, bool) {
	unit := time.Second
	for suffix, d := range map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour} {
		if strings.HasSuffix(text, suffix) {
			unit = d
		}
	}
	count, err := strconv.ParseFloat(strings.TrimRight(text, "smhd"), 64)
	switch length := count * float64(unit); {
	case err != nil || !(length >= 0):
		return 0, false
	case length > float64(delay.Max):
		return Forever, true
	default:
		return time.Duration(length), true
	}
}
