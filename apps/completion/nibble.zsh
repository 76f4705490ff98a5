#compdef nibble
# Completion for zsh. It reads the command's own help.
local program=${~words[1]} line action MATCH MBEGIN MEND
local -a specs match mbegin mend

if ((CURRENT == 2)) || [[ $CURRENT == 3 && $words[2] == help ]]; then
    for line in ${(f)"$($program --help 2>/dev/null)"}; do
        [[ $line =~ '^  ([a-z][^ ]*) +(.*)' ]] && specs+=("$match[1]:$match[2]")
    done
    _describe command specs
    return
fi

for line in ${(f)"$($program $words[2] --help-all 2>/dev/null)"}; do
    [[ $line =~ '^  (-[^ ]+) ([^ ]*) +(.*)' ]] || continue
    action=_files
    [[ $match[2] == *'|'* ]] && action="(${match[2]//|/ })"
    specs+=("$match[1]${match[2]:+=}[${match[3]//\]/\\]}]${match[2]:+:${match[2]//:/\\:}:$action}")
done
shift words
((CURRENT--))
_arguments $specs '*:file:_files'
