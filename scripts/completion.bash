# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Completes commands and options, which it takes from the launcher's own help.
_qroce() {
    local words pattern='^    \K[a-z]+(?=  |$)'
    if ((COMP_CWORD == 1)); then
        words=$("${1/#\~/$HOME}" --help | grep -oP "$pattern")
    elif [[ $2 = -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
        pattern='^  (-h, )?\K--[a-z-]+'
        words=$("${1/#\~/$HOME}" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oP "$pattern")
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$2")
}
complete -o default -F _qroce qroce
