#!/usr/bin/env bash
# Builds a tarball and, on a Debian system, a .deb.
set -euo pipefail
umask 022

usage() {
    echo "usage: $0 [--binary FILE] [--out DIR]   (default: build a release, and write to target/packages)" >&2
    exit 2
}

root=$(cd "$(dirname "$0")/.." && pwd)
binary='' out=$root/target/packages
while [ $# -gt 0 ]; do
    [ $# -ge 2 ] || usage
    case $1 in
        --binary) binary=$2 ;;
        --out) out=$2 ;;
        *) usage ;;
    esac
    shift 2
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ -z "$binary" ]; then
    cargo install --locked --path "$root" --root "$work/built"
    binary=$work/built/bin/nightjar
fi
[[ $binary = /* ]] || binary=$PWD/$binary
version=$("$binary" --version | cut -d ' ' -f 2)
mkdir -p "$out"

name=nightjar-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
usr=$work/$name
mkdir -p "$usr"/{bin,share/{doc/nightjar,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}}
install -m 0755 "$binary" "$usr/bin/nightjar"
cp -R "$root/README.md" "$root/CHANGELOG.md" "$root/docs" "$usr/share/doc/nightjar/"
cp "$root/LICENSE" "$usr/share/doc/nightjar/copyright"
"$binary" completions bash >"$usr/share/bash-completion/completions/nightjar"
"$binary" completions zsh >"$usr/share/zsh/vendor-completions/_nightjar"
"$binary" completions fish >"$usr/share/fish/vendor_completions.d/nightjar.fish"
chmod -R a+rX "$usr"
tar -C "$work" -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"

command -v dpkg-deb >/dev/null || exit 0
deb=$work/deb
mkdir -p "$deb/DEBIAN" "$deb/lib/systemd/system"
mv "$usr" "$deb/usr"
install -m 0644 "$root/deploy/nightjar.service" "$deb/lib/systemd/system/"
for script in postinst prerm; do
    install -m 0755 "$root/deploy/debian/$script.sh" "$deb/DEBIAN/$script"
done
architecture=$(dpkg --print-architecture)
glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$binary" | sort -V | tail -n 1)
cat >"$deb/DEBIAN/control" <<CONTROL
Package: nightjar
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-Nightjar <root@localhost>}
Installed-Size: $(du -sk "$deb" | cut -f 1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1, ca-certificates, passwd, procps
Recommends: git
Section: net
Priority: optional
Description: always-on personal Bot
 One owner chats with one Bot from Telegram, Slack, Discord, a browser or a
 terminal. It remembers, keeps schedules and hands work to sandboxed workers.
CONTROL
dpkg-deb --root-owner-group -Zgzip --build "$deb" "$out/nightjar_${version}_$architecture.deb" >/dev/null
echo "$out/nightjar_${version}_$architecture.deb"
