# shellcheck shell=bash
# Completion for bash. It reads the command's own help, and leaves all else to the completion of file names.
_nibble() {
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 words line
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $previous == help ]]; then
        words="--help --version help $("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][^ ]*\).*/\1/p')"
    else
        [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
        [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || word=
        local name value options="--help --help-all"
        while IFS= read -r line; do
            [[ $line =~ ^\ \ (-[^ ]+)\ ([^ ]*) ]] || continue
            name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]}
            options+=" $name"
            [[ $name != "$previous" || $value != *'|'* ]] || words=${value//|/ }
        done < <("$program" "${COMP_WORDS[1]}" --help-all 2>/dev/null)
        [[ $word != -* ]] || words=$options
    fi
    while IFS= read -r line; do
        COMPREPLY+=("$line")
    done < <(compgen -W "$words" -- "$word")
}
complete -o default -F _nibble nibble
