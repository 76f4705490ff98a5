# Completion for fish. It reads the command's own help.
function __nibble_candidates
    set -l words (commandline -opc)
    type -q $words[1]; or return
    if test (count $words) -eq 1; or test "$words[2..]" = help
        $words[1] --help | string replace -rf '^  ([a-z]\S*) +' '$1\t'
    else if string match -q -- '-*' (commandline -ct)
        $words[1..2] --help-all 2>/dev/null | string replace -rf '^  (-\S+) \S* +' '$1\t'
    else
        set -l option (string escape --style=regex -- $words[-1])
        $words[1..2] --help-all 2>/dev/null | string replace -rf "^  $option (\S*\|\S*) .*" '$1' | string split '|'
    end
end

complete -c nibble -n __fish_use_subcommand -f
complete -c nibble -a '(__nibble_candidates)'
