#!/bin/bash
# Usage (as root): build-node-image.sh BIN_DIR IMAGE OUTPUT.tar [DEBIAN_MIRROR]
#
# Writes a kind node image of that name as an archive for `docker load`.
# BIN_DIR holds the Kubernetes binaries and etcd. Needs no Docker engine.
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 BIN_DIR IMAGE OUTPUT.tar [DEBIAN_MIRROR]" >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
bin=$(realpath "$1")
image=$2
output=$(realpath "$3")
suite=bookworm
# shellcheck disable=SC2016
mirror=${4:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $suite" | sed -n 1p)}
[ -n "$mirror" ] || { echo "$0: apt knows no $suite mirror; set KUBEPLACE_DEBIAN_MIRROR" >&2; exit 1; }
version=$("$bin/kubeadm" version -o short)
# The tag that kind-configs/offline.yaml asks for, whichever etcd this is.
etcd_version=3.4.16
arch=$(dpkg --print-architecture)

work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# pack DIRECTORY TAG ARCHIVE [JSON_FIELDS]: a one-layer image in `docker save` format.
pack() {
    tar -C "$1" --numeric-owner -cf "$work/layer.tar" .
    local digest
    digest=$(sha256sum "$work/layer.tar" | cut -d' ' -f1)
    cat >"$work/config.json" <<JSON
{"os": "linux", "architecture": "$arch",
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]},
 "config": {${4:+$4, }"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=docker"]}}
JSON
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$2\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
    tar -C "$work" --remove-files -cf "$3" manifest.json config.json layer.tar
}

# In its own mount namespace, so that a failed run leaves nothing mounted.
unshare --mount debootstrap --variant=minbase \
    --include=systemd,containerd,runc,containernetworking-plugins,iptables,busybox-static \
    "$suite" "$root" "$mirror"
rm -rf "$root"/usr/share/{doc,man,locale,info} "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/*
# Generators would make units from the host's disks and terminals.
rm -f "$root"/usr/lib/systemd/system-generators/* "$root"/etc/{resolv.conf,hostname,apt/sources.list}
find "$root/usr/lib/cni" -type f ! -name ptp ! -name host-local ! -name loopback -delete

cp -r "$here/node/." "$root/"
chmod +x "$root"/usr/local/bin/*
install "$bin"/{kubeadm,kubelet,kubectl} "$root/usr/local/bin/"
printf %s "$version" >"$root/kind/version"
systemctl --root "$root" enable containerd kubelet
sed 's/#.*//' "$here/masked-units.txt" | xargs systemctl --root "$root" mask

images=$root/kind/images
mkdir -p "$images"/{all,control-plane} "$work"/busybox/{bin,tmp}
install "$root/bin/busybox" "$work/busybox/bin/"
chroot "$work/busybox" /bin/busybox --install -s /bin
pack "$work/busybox" localhost/busybox:local "$images/all/busybox.tar" '"Cmd": ["sh"]'
pack "$work/busybox" localhost/pause:local "$images/all/pause.tar" '"Entrypoint": ["sleep", "inf"]'
for name in kube-{apiserver,controller-manager,scheduler}:"$version" etcd:"$etcd_version"; do
    binary=${name%:*}
    install -D "$bin/$binary" "$work/$binary/bin/$binary"
    # ldd calls these binaries static, but most of them still name a loader.
    chroot "$root" sh -c 'tar -ch lib*/ld-linux*.so.*' | tar -C "$work/$binary" -x
    pack "$work/$binary" "localhost/$name" "$images/control-plane/$binary.tar"
done

pack "$root" "$image" "$output" \
    '"Entrypoint": ["/usr/local/bin/node-entrypoint"], "StopSignal": "SIGRTMIN+3"'
