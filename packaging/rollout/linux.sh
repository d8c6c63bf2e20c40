#!/bin/sh
# Has this machine record the agents of every account, present and future. Run it as root, as often as you like.
#   countersign-rollout install [--token-file FILE] [--owner PERSON] [--name HOST]
#   countersign-rollout uninstall
# Without --token-file, the token is in COUNTERSIGN_ENROLLMENT_TOKEN. See docs/rollout.md.
set -eu

state=/var/lib/countersign

# An image that is being built has no running systemd. There the service starts with the first boot.
has_systemd() { [ -d /run/systemd/system ]; }

install_all() {
  COUNTERSIGN_HOME=$state countersign enroll --system "$@"
  chown -R -h countersign: "$state"
  systemctl enable countersign.service
  if has_systemd; then systemctl start countersign.service; fi
  countersign setup --managed --yes
}

# The state folder stays, since it may hold records that have not shipped. So does a spool that is not empty.
uninstall_all() {
  status=0
  countersign setup --managed --undo --yes || status=$?
  if has_systemd; then systemctl stop countersign.service; fi
  systemctl disable countersign.service
  rm -rf /run/countersign
  rmdir /var/spool/countersign 2>/dev/null || true
  return "$status"
}

if [ "$(id -u)" != 0 ]; then
  echo "countersign-rollout: run this as root" >&2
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
