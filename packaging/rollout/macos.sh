#!/bin/sh
# For device management: has this Mac record the agents of every account. Run it as root, as often as you like.
#   macos.sh install [--token-file FILE] [--owner PERSON] [--name HOST]
#   macos.sh uninstall
# Without --token-file, the token is in COUNTERSIGN_ENROLLMENT_TOKEN. See docs/rollout.md.
#
# This script is linted, and has not been run on a Mac.
set -eu

program=/usr/local/bin/countersign
folder="/Library/Application Support/Countersign"
label=countersign.gateway
daemon=/Library/LaunchDaemons/$label.plist

is_loaded() { launchctl print "system/$label" >/dev/null 2>&1; }

write_daemon() {
  cat >"$daemon" <<PLIST
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>$label</string>
  <key>ProgramArguments</key>
  <array><string>$program</string><string>gateway</string><string>--system</string></array>
  <key>EnvironmentVariables</key>
  <dict><key>COUNTERSIGN_HOME</key><string>$folder/state</string></dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>StandardErrorPath</key><string>/Library/Logs/countersign.log</string>
</dict>
</plist>
PLIST
}

install_all() {
  # Root runs this program, so nobody else may be able to replace it. Homebrew on Intel gives its folder to a user.
  for path in "$program" /usr/local/bin /usr/local; do
    if [ -z "$(find "$path" -prune -user root ! -type l ! -perm -g+w ! -perm -o+w)" ]; then
      echo "macos.sh: $path must belong to root, be no link, and be writable by nobody else" >&2
      exit 1
    fi
  done
  install -d -m 755 "$folder" "$folder/run"
  install -d -m 700 "$folder/state"
  install -d -m 1733 /var/spool/countersign
  COUNTERSIGN_HOME=$folder/state "$program" enroll --system "$@"
  write_daemon
  is_loaded || launchctl bootstrap system "$daemon"
  "$program" setup --managed --yes
}

# The state folder stays, since it may hold records that have not shipped. So does a spool that is not empty.
uninstall_all() {
  status=0
  "$program" setup --managed --undo --yes || status=$?
  if is_loaded; then launchctl bootout "system/$label"; fi
  rm -rf "$daemon" "$folder/run"
  rmdir /var/spool/countersign 2>/dev/null || true
  return "$status"
}

if [ "$(id -u)" != 0 ]; then
  echo "macos.sh: run this as root" >&2
  exit 1
fi
# Every account must be able to read the machine-wide settings.
umask 022
case ${1:-} in
install) shift && install_all "$@" ;;
uninstall) uninstall_all ;;
*)
  sed -n 's/^# //p' "$0" | head -n 4 >&2
  exit 2
  ;;
esac
