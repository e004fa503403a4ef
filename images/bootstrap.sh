#!/bin/sh
# Fills FOLDER with the build context for base.Dockerfile. Needs no root and installs nothing.
#
#   sh bootstrap.sh FOLDER SUITE ARCHITECTURE [MIRROR]
set -eu
folder=$1 suite=$2 architecture=$3
shift 3
PATH=$PATH:/usr/sbin:/sbin
cd "$folder"
mkdir -p scratch context/debs context/root

if ! command -v debootstrap >/dev/null; then
    if ! command -v apt-get >/dev/null; then
        echo "E: This machine has neither debootstrap nor apt. Install debootstrap." >&2
        exit 1
    fi
    echo "I: Fetching debootstrap, which is not installed"
    mkdir -p scratch/lists/partial scratch/cache
    # Package lists of our own, and none of the hooks that tend the machine's.
    cat >scratch/apt.conf <<END
Dir::State::Lists "$folder/scratch/lists";
Dir::Cache "$folder/scratch/cache";
APT::Sandbox::User "root";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    (
        cd scratch
        apt-get -c apt.conf -qq update || true # one dead source among many does no harm
        apt-get -c apt.conf -qq download debootstrap
        command -v wget >/dev/null || apt-get -c apt.conf -qq download wget libpsl5 || true
        for package in *.deb; do dpkg-deb --extract "$package" tools; done
    )
    export DEBOOTSTRAP_DIR="$folder/scratch/tools/usr/share/debootstrap"
    PATH=$PATH:$folder/scratch/tools/usr/sbin:$folder/scratch/tools/usr/bin
fi

python=python3,python-is-python3,python3-pip,python3-venv
debootstrap --download-only --variant=minbase --arch="$architecture" \
    --include="$python,git,make,patch,fonts-wqy-microhei,ca-certificates,netbase,usr-is-merged" \
    --exclude=usrmerge \
    "$suite" "$folder/scratch/target" "$@"
mv scratch/target/var/cache/apt/archives/*.deb context/debs/

for name in bin sbin lib lib64; do
    mkdir -p "context/root/usr/$name"
    ln -s "usr/$name" "context/root/$name"
done
for package in context/debs/*.deb; do
    if command -v dpkg-deb >/dev/null; then
        dpkg-deb --fsys-tarfile "$package"
    else
        ar p "$package" data.tar.xz | xz -d
    fi | tar -x -C context/root --no-same-owner --keep-directory-symlink
done
