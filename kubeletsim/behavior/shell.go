package behavior

import (
	"path"
	"slices"
	"strings"
)

// command is a shell's simple command.
type command struct {
	words []string
	// joined is set if && follows it.
	joined bool
}

// shellScript returns the text after a shell's -c, and whether -e comes with it.
func shellScript(words []string) (text string, strict, ok bool) {
	if len(words) == 0 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(words[0])) {
		return "", false, false
	}
	flags := ""
	for _, word := range words[1:] {
		if !strings.HasPrefix(word, "-") {
			return word, strings.Contains(flags, "e"), strings.Contains(flags, "c")
		}
		if !strings.HasPrefix(word, "--") {
			flags += word
		}
	}
	return "", false, false
}

// split splits a shell script into commands. It supports quotes, comments, ; and &&, and fails on other syntax.
func split(text string) (commands []command, ok bool) {
	var (
		words []string
		word  []byte
		quote byte
	)
	endWord := func() {
		if len(word) > 0 {
			words, word = append(words, string(word)), nil
		}
	}
	endCommand := func(joined bool) {
		if endWord(); len(words) > 0 {
			commands, words = append(commands, command{words, joined}), nil
		}
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			if text[i] != '\n' {
				word = append(word, text[i])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && len(word) == 0:
			for i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		case c == ' ' || c == '\t' || c == '\r':
			endWord()
		case c == ';' || c == '\n':
			endCommand(false)
		case strings.HasPrefix(text[i:], "&&"):
			endCommand(true)
			i++
		case strings.IndexByte("|()`<", c) >= 0, c == '&' && (i == 0 || text[i-1] != '>'):
			return nil, false
		default:
			word = append(word, c)
		}
	}
	endCommand(false)
	return commands, quote == 0
}
