# Completion of the tutti command, for bash. It reads the command's own help, so it knows every
# option of the version that is installed.
# shellcheck shell=bash

_tutti_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}"); }

# Prints each option in the help $1 on a line, followed by the name or the choices of its value.
_tutti_options() {
  sed -nE 's/^  (-[a-z]),/  /; s/^  (--?[a-z][a-z-]*)( [A-Z{:][^ ]*)?.*/\1\2/p' <<<"$1"
}

_tutti() {
  local options value i
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _tutti_offer -W "--help --version $("$1" --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')"
    return
  fi
  options=$(_tutti_options "$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)")
  for ((i = 2; i < COMP_CWORD; ++i)); do
    value=$(awk -v name="${COMP_WORDS[i]/#-np/-n}" '$1 == name { print $2 }' <<<"$options")
    if [[ -n $value ]] && ((++i == COMP_CWORD)); then
      [[ $value != *\{* ]] || _tutti_offer -W "$(sed 's/.*{//; s/}.*//; s/,/ /g' <<<"$value")"
      return
    fi
    # All that follows the program is its own, and gets the shell's default.
    [[ -n $value || ${COMP_WORDS[i]} == -* || ${COMP_WORDS[1]} != run ]] || return 0
  done
  if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
    _tutti_offer -W "$(cut -d ' ' -f 1 <<<"$options")"
  elif [[ ${COMP_WORDS[1]} == run && ${COMP_WORDS[COMP_CWORD]} != */* ]]; then
    _tutti_offer -c
  fi
}

complete -o default -F _tutti tutti
