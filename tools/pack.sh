#!/usr/bin/env bash
# Makes one of the release's files in the folder OUT, with the tools on the PATH. `./dev package` and the tests call it.
#   pack.sh linux|windows OUT BUILD [CMAKE_OPTIONS]  builds in the folder BUILD, and packs what it installs
#   pack.sh source OUT BUILD                         takes the compiled shaders and the Vulkan headers of BUILD
#   pack.sh wheel OUT PREFIX                         wraps the engine that is installed in PREFIX
#   pack.sh library OUT BUILD [CMAKE_OPTIONS]        builds only the shared libraries, and installs them in OUT
# NIBBLE_SOURCES is the folder with the archives in packages/sources-engine.txt.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
part=$1 out=$(realpath -m "$2") input=$(realpath -m "$3")
shift 3
mkdir -p "$out"

configure() {
    cmake -S "$root" -B "$input" -G Ninja --log-level=NOTICE -DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_LIBDIR=lib \
        -DNIBBLE_BUNDLE="${NIBBLE_SOURCES:?}" -DCMAKE_C_FLAGS="-ffile-prefix-map='$root/'=" "$@"
}

# conda's gcc writes its own folder into all that it links, unless it is given back the rules that gcc comes with.
configure_linux() {
    mkdir -p "$input"
    "${CC:-cc}" -dumpspecs >"$input/gcc.specs"
    configure -DCMAKE_{EXE,SHARED}_LINKER_FLAGS="-specs='$input/gcc.specs' -Wl,--gc-sections,--as-needed" "$@"
}

build_and_pack() {
    cmake --build "$input" -- --quiet
    cpack --config "$input/CPackConfig.cmake" -B "$input/packed" -D CPACK_STRIP_FILES=ON >/dev/null
    mv "$input"/packed/nibble-* "$out"
}

pack_source() {
    local name stage headers
    name=nibble-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$input/CMakeCache.txt")
    headers=$(sed -n 's/^VULKAN_HEADERS:PATH=//p' "$input/CMakeCache.txt")
    stage=$(mktemp -d)
    local prepared=$stage/$name/prepared
    mkdir -p "$prepared"/{sources,include/vulkan}
    (cd "$root" && cp -R .ci .clang-{format,tidy} .gitignore CMakeLists.txt LICENSE README.md dev pyproject.toml \
        apps bench bindings cmake deploy docs examples include src tests tools "$stage/$name")
    (cd "$input" && cp --parents shaders/features.cmake shaders/*/{shader.c,interface.h} "$prepared")
    awk '{print $2}' "$root/tools/packages/sources-engine.txt" | (cd "${NIBBLE_SOURCES:?}" && xargs cp -t "$prepared/sources")
    cp -L "$headers"/vulkan/{vulkan_core,vk_platform}.h "$prepared/include/vulkan"
    cp -RL "$headers/vk_video" "$prepared/include"
    cp /usr/share/common-licenses/Apache-2.0 "$prepared/include/LICENSE"
    tar --create --gzip --file "$out/$name-source.tar.gz" --directory "$stage" --sort=name --owner=0 --group=0 \
        --exclude=__pycache__ "$name"
    rm -r "$stage"
}

case $part in
linux)
    configure_linux "$@"
    build_and_pack
    ;;
windows)
    configure --toolchain "$root/cmake/cross/windows-x86_64.cmake" -DNIBBLE_DLLTOOL="$(command -v llvm-dlltool)" "$@"
    build_and_pack
    ;;
source) pack_source ;;
wheel) NIBBLE_PREBUILT=$input python3 -m pip wheel --quiet --no-deps --wheel-dir "$out" "$root" ;;
library)
    configure_linux -DNIBBLE_APPS=OFF -DNIBBLE_STATIC_TOO=OFF "$@"
    cmake --build "$input" -- --quiet
    cmake --install "$input" --strip --prefix "$out" >/dev/null
    ;;
*) echo "pack.sh: no part is named $part" >&2 && exit 2 ;;
esac
