#!/bin/sh
# Packs the built program with every library that it takes from the build environment, and their licences.
set -eu
cd "$(dirname "$0")/.."
environment=$PWD/.env/build
PATH="$environment/bin:$PATH"
name=$(build/trainfare --version | tr ' ' -)-linux-$(uname -m)
stage=build/package/$name

rm -rf build/package build/trainfare-*.tar.gz
mkdir -p "$stage/bin" "$stage/lib" "$stage/licenses"
cp build/trainfare build/trainfare-atari "$stage/bin/"
cp -R README.md LICENSE NOTICE docs "$stage/"
strip "$stage"/bin/*
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$stage"/bin/*

# The worker is under the GPL, so its source goes with it. The ROMs do not.
tar --create --xz --owner=0 --group=0 --file "$stage/licenses/trainfare-atari-source.tar.xz" --exclude='*.bin' \
  src/atari_worker src/games/atari_protocol.h .env/ale/src/ale .env/ale/version.txt
cp .env/ale/LICENSE.md "$stage/licenses/trainfare-atari.md"

# Copies the licences of the conda package that a file in conda-meta describes.
copy_licenses() {
  source=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$1")/info/licenses
  target=$stage/licenses/$(basename "$1" .json)
  if [ -d "$source" ] && [ ! -d "$target" ]; then cp -RL "$source" "$target"; fi
  grep -h '"license":' "$1" | sed "s/.*: *\"\(.*\)\".*/$(basename "$1" .json): \1/" >>"$stage/licenses/INDEX"
}

ldd build/trainfare | sed -n 's/.* => \(.*\) (0x.*/\1/p' | while read -r library; do
  file=$(realpath "$library")
  case $file in "$(realpath "$environment")"/*) ;; *) continue ;; esac
  copy=$stage/lib/$(basename "$library")
  cp "$file" "$copy"
  case $copy in */libstdc++* | */libgcc_s*) strip --strip-unneeded "$copy" ;; esac
  copy_licenses "$(grep -lF "\"lib/$(basename "$file")\"" "$environment"/conda-meta/*.json | head -n 1)"
done
# These are compiled into the program itself.
for package in cli11 eigen libarchive nlohmann_json; do
  copy_licenses "$(echo "$environment/conda-meta/$package"-[0-9]*.json)"
done
sort -u -o "$stage/licenses/INDEX" "$stage/licenses/INDEX"

tar --create --gzip --owner=0 --group=0 --file "build/$name.tar.gz" --directory build/package "$name"
rm -rf build/package
echo "build/$name.tar.gz: $(($(wc -c <"build/$name.tar.gz") / 1000000)) MB"
