package behavior

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// outcome is what a command would do.
type outcome struct {
	takes time.Duration // or Forever
	code  int32
}

// interpret understands true, false, exit N and sleep N: bare, or under sh -c and
// joined by ; or &&. It runs nothing, and gives up on anything else.
func interpret(words []string) (result outcome, understood bool) {
	if len(words) < 3 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(words[0])) || words[1] != "-c" {
		result, _, understood = interpretSimple(words)
		return result, understood
	}
	for line := range strings.FieldsFuncSeq(words[2], func(r rune) bool { return r == ';' || r == '\n' }) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		for command := range strings.SplitSeq(line, "&&") {
			step, last, ok := interpretSimple(strings.Fields(command))
			if !ok {
				return outcome{}, false
			}
			if step.takes == Forever {
				return step, true
			}
			result, understood = outcome{min(result.takes+step.takes, maxDuration), step.code}, true
			if last {
				return result, true
			}
			if step.code != 0 {
				break
			}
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
	case length > float64(maxDuration):
		return Forever, true
	default:
		return time.Duration(length), true
	}
}
