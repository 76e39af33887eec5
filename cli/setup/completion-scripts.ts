// Each script only asks `pi-fleet __complete`, so a saved one stays right across upgrades. Its output is never
// evaluated, since labels can hold anything. Exit status 3 asks the shell for files.
export const SCRIPTS: Record<string, string> = {
	bash: `# In ~/.bashrc: eval "$(pi-fleet completion bash)"
_pi_fleet() {
	local found candidate
	COMPREPLY=()
	found=$(command pi-fleet __complete -- "\${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null </dev/null)
	if [ $? = 3 ]; then compopt -o default 2>/dev/null; fi
	while IFS= read -r candidate; do
		if [ -n "$candidate" ]; then COMPREPLY+=("$candidate"); fi
	done <<<"$found"
}
complete -F _pi_fleet pi-fleet
`,
	zsh: `#compdef pi-fleet
# In ~/.zshrc, after compinit: eval "$(pi-fleet completion zsh)"
_pi-fleet() {
	local found
	found=$(command pi-fleet __complete -- "\${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null </dev/null)
	if (( $? == 3 )); then
		compset -P '--*='
		_files
	else
		compadd -- \${(f)found}
	fi
}
if [[ $funcstack[1] == _pi-fleet ]]; then _pi-fleet "$@"; else compdef _pi-fleet pi-fleet; fi
`,
	fish: `# pi-fleet completion fish > ~/.config/fish/completions/pi-fleet.fish
function __pi_fleet_complete
	command pi-fleet __complete -- (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null </dev/null
	if test $status = 3
		__fish_complete_path (commandline --current-token --cut-at-cursor)
	end
end
complete --command pi-fleet --no-files --arguments '(__pi_fleet_complete)'
`,
};
