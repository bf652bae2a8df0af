# A `command` agent. It runs TASK.sh from its own folder if there is one, and else does `usual`.
# A script runs in the worktree, and has $request (the JSON), $here (this folder) and the functions.
here=$(dirname "$0")
request=$(cat)
values() { printf '%s\n' "$request" | grep -o "\"$1\": *\"[^\"]*\"" | cut -d '"' -f 4; }
task=$(values task)
echo "$task" >>"$here/runs"

# Says that the job is done, with one decision on all feedback.
verdict() {
    replies=$(values key | sed "s/.*/{\"key\":\"&\",\"decision\":\"$1\",\"text\":\"As you say.\"}/" | paste -s -d , -)
    echo "{\"status\":\"done\",\"summary\":\"Made the change.\",\"replies\":[$replies]}"
}

# Adds a line to the ticket's own file.
usual() {
    echo "$task" >>"work$(values ticketId).txt"
    verdict fixed
}

if [ -f "$here/$task.sh" ]; then . "$here/$task.sh"; else usual; fi
