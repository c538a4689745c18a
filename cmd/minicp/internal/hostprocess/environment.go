package hostprocess

import (
	"regexp"
	"strings"
)

// hostVariables matches the variables that say where the host's tools and libraries are, or that make a loader, a shell,
// a compiler or an interpreter run further code. The process has the host's values of these, and never the manifest's.
var hostVariables = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`PATH|PATHEXT|HOME|SHELL|TERM|XDG_\w+|SSH_AUTH_SOCK|SSH_ASKPASS|PAGER|EDITOR|VISUAL`,
	`SYSTEMROOT|COMSPEC|USERPROFILE|APPDATA|LOCALAPPDATA|PROGRAMDATA|DEVELOPER_DIR|SDKROOT`,
	`LD_\w+|DYLD_\w+|GCONV_PATH|LOCPATH|GLIBC_TUNABLES|OPENSSL_(CONF|ENGINES|MODULES)`,
	`ENV|BASH_ENV|BASH_FUNC_.*|SHELLOPTS|BASHOPTS|PS4|PROMPT_COMMAND|IFS|CDPATH|ZDOTDIR|MAKEFLAGS|MAKEFILES|GIT_(SSH\w*|EXEC_PATH|ASKPASS|CONFIG\w*|PROXY_COMMAND|TEMPLATE_DIR)`,
	`GO(ROOT|PATH|BIN|ENV|FLAGS|WORK|AUTH|CACHE|CACHEPROG|MODCACHE|TMPDIR|TOOLCHAIN|PROXY|NOPROXY|PRIVATE|SUMDB|NOSUMDB|INSECURE|VCS)`,
	`CC|CXX|AR|FC|GCCGO|PKG_CONFIG\w*|CGO_\w+|GCC_EXEC_PREFIX|COMPILER_PATH|CARGO_\w+|RUSTC\w*|RUSTFLAGS|RUSTUP_\w+`,
	`NODE_OPTIONS|NODE_PATH|NPM_CONFIG_\w+|PYTHON(PATH|HOME|STARTUP|USERBASE|WARNINGS|BREAKPOINT)|VIRTUAL_ENV|PERL5\w+|PERLLIB|RUBY(OPT|LIB)|GEM_(HOME|PATH)|BUNDLE_GEMFILE`,
	`JAVA_HOME|_?JAVA_(TOOL_)?OPTIONS|JDK_JAVA_OPTIONS|CLASSPATH|(MAVEN|GRADLE)_OPTS|DOTNET_(ROOT|STARTUP_HOOKS)|CORECLR_\w+`,
}, "|") + `)$`)

// environment returns a container's variables for a process of the host, and the names of those that it withholds.
// onHost translates a value that is a path in a volume.
func environment(host, container []string, onHost func(value string) string) (env, withheld []string) {
	for _, entry := range host {
		if name, _, _ := strings.Cut(entry, "="); hostVariables.MatchString(name) || name == "USER" || name == "LANG" {
			env = append(env, entry)
		}
	}
	for _, entry := range container {
		switch name, value, _ := strings.Cut(entry, "="); {
		case name == "ENV" && !strings.ContainsAny(value, "/$`"):
			// To an interactive shell this names a file, but to most programs a stage such as "production".
			env = append(env, entry)
		case !hostVariables.MatchString(name):
			env = append(env, name+"="+onHost(value))
		case name != "PATH" && name != "HOME" && name != "TERM":
			withheld = append(withheld, name)
		}
	}
	return env, withheld
}
