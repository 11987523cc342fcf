# Runs in a sandbox, with no privileges: bash apt.sh LAYER SETTINGS PACKAGE...
set -euo pipefail
shopt -s nullglob
layer=$1 settings=$2
shift 2

mkdir -p /tmp/apt/{lists,archives}/partial
export APT_CONFIG=/tmp/apt/apt.conf
cat >$APT_CONFIG <<END
Dir::Etc "$settings";
Dir::State "/tmp/apt";
Dir::State::status "/var/lib/dpkg/status";
Dir::Cache "/tmp/apt";
Dir::Log "/tmp/apt";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::https::CAInfo "${SSL_CERT_FILE:-}";
APT::Cmd::Pattern-Only "true";
END

# One broken source need not matter: the packages may be in the others.
apt-get update -qq 2>&1 | grep -v "Unable to read $settings" || true
apt-get install -q -y --download-only --no-install-recommends --no-upgrade --no-remove -- "$@" 2>&1 |
    grep -v "Unable to read $settings"

# On the host /bin, /lib and the like are links into /usr, so what a package has for them belongs there.
for name in bin sbin lib lib32 lib64; do
    mkdir -p "$layer/usr/$name"
    ln -s "usr/$name" "$layer/$name"
done
for archive in /tmp/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$layer"
done
rmdir --ignore-fail-on-non-empty "$layer"/usr/{bin,sbin,lib,lib32,lib64}

# Names such as java, convert and libblas.so.3 exist only as alternatives, which a package's script registers.
# Such a script is run past its failures, on a read-only system, with a stand-in that notes what it registers.
mkdir /tmp/stand-in
cat >/tmp/stand-in/update-alternatives <<'END'
#!/bin/bash
while (($#)); do
    case $1 in
    --install) priority=$5 ;&
    --slave) printf '%s\t%s\t%s\n' "$priority" "$2" "$4" >>/tmp/alternatives ;;
    esac
    shift
done
END
chmod +x /tmp/stand-in/update-alternatives
touch /tmp/alternatives
for archive in /tmp/apt/archives/*.deb; do
    if dpkg-deb --info "$archive" postinst >/tmp/postinst 2>/dev/null && grep -q update-alternatives /tmp/postinst; then
        sed -i -E 's/^(\s*)set -[a-z]*e[a-z]*\b.*/\1:/' /tmp/postinst
        PATH=/tmp/stand-in:$PATH timeout 20 bash /tmp/postinst configure &>/dev/null || true
    fi
done
sort -n /tmp/alternatives | while IFS=$'\t' read -r _ link choice; do
    if [[ ! -e $link && (-e $layer$choice || -L $layer$choice) ]]; then
        mkdir -p "$(dirname "$layer$link")"
        ln -sfn "$choice" "$layer$link"
    fi
done
