"""What to do about a host on which bubblewrap fails."""

from contextlib import suppress
from pathlib import Path

INSTALL = "Install bubblewrap 0.8 or later: `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`."
LAST_RESORT = 'For no isolation at all, set `sandbox = "unsafe-host"` in corral.toml, or use `serve --sandbox`.'
INSTALL_EXTRA = "Run `bin/setup docker` in a checkout, or else install `corral-agents[docker]`."
START_ENGINE = (
    "Start Docker, or Podman's service (`systemctl --user start podman.socket`), as a user who may use its socket. "
    "For a socket in an unusual place, set containers.engine."
)

_APPARMOR = (
    "AppArmor restricts user namespaces on this host. As root, put `abi <abi/4.0>, include <tunables/global> "
    "profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap, "
    "then run `systemctl reload apparmor`."
)
_SWITCHED_OFF = "User namespaces are switched off. Run `sudo sysctl -w {}`, and add that line to /etc/sysctl.conf."
_BLOCKING_SETTINGS = {
    ("kernel/apparmor_restrict_unprivileged_userns", "1"): _APPARMOR,
    ("kernel/unprivileged_userns_clone", "0"): _SWITCHED_OFF.format("kernel.unprivileged_userns_clone=1"),
    ("user/max_user_namespaces", "0"): _SWITCHED_OFF.format("user.max_user_namespaces=15000"),
}
_CONTAINER = (
    "This host does not let Corral make namespaces. In a container, run Corral as an ordinary user, with "
    "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)


def for_failure(message: str, sysctl: Path = Path("/proc/sys")) -> str:
    if "Unknown option" in message:
        return INSTALL
    for (name, blocking), remedy in _BLOCKING_SETTINGS.items():
        with suppress(OSError):
            denied = any(sign in message for sign in ("namespace", "id map", "RTM_NEW", "not permitted"))
            if denied and (sysctl / name).read_text().strip() == blocking:
                return remedy
    if "namespace" in message or "not permitted" in message:
        return f"{_CONTAINER} {LAST_RESORT}"
    return LAST_RESORT
