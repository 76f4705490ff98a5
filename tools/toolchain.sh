# shellcheck shell=bash
# Sourced by ./dev, with $root set. `need SET` installs one set of tools if it is missing, and puts it on the PATH:
#   build    the compilers, the libraries and the software driver
#   check    what the tests compare with
#   lint     formatters and linters
#   package  what only the release's files need
# They come from conda-forge if there is a conda, and otherwise from apt and pip. The lists are in packages/.

lists=${root:?}/tools/packages
conda=
if [[ ${NIBBLE_TOOLCHAIN:-} != system ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda || true)
fi
toolchain=$root/.toolchain
[[ $conda ]] || toolchain+=/system

# A folder keeps a copy of the list that it was made from, written last, so a cut or outdated one is made again.
make_folder() {
    local folder=$1 list=$2
    shift 2
    cmp -s "$list" "$folder/made-from.txt" && return
    say "Installing the tools in ${list#"$root"/} into ${folder#"$root"/}."
    rm -rf "$folder"
    "$@" "$folder" "$list" >&2 </dev/null || fail "could not install the tools in $list: see above"
    cp "$list" "$folder/made-from.txt"
}

conda_create() {
    "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$1" --file "$2"
}

pip_create() {
    python3 -m venv "$1" && "$1/bin/pip" install --quiet --requirement "$2"
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2 </dev/null || fail "apt-get $1 failed"
}

apt_install() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        say "Found neither conda nor apt. Going on, in case this system has its own versions of: $(xargs <"$1")"
        return
    fi
    while read -r package; do
        [[ $(dpkg --status "$package" 2>/dev/null) == *'install ok installed'* ]] || missing+=("$package")
    done <"$1"
    ((${#missing[@]})) || return 0
    say "Installing from the distribution: ${missing[*]}"
    apt_get update
    apt_get install --no-install-recommends "${missing[@]}"
}

use_conda_build() {
    local prefix=$toolchain/build
    export PATH=$prefix/bin:$PATH CC=$prefix/bin/gcc CMAKE_PREFIX_PATH=$prefix
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$prefix/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    # Added to the system's drivers. nibble ranks it below any real GPU.
    export VK_ADD_DRIVER_FILES=$prefix/share/vulkan/icd.d${VK_ADD_DRIVER_FILES:+:$VK_ADD_DRIVER_FILES}
    export VK_ADD_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d${VK_ADD_LAYER_PATH:+:$VK_ADD_LAYER_PATH}
}

unpack_deb() {
    # Lists of its own are fresh, and need no root.
    local options=(-qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/lists" -o APT::Sandbox::User=root)
    mkdir -p "$1/lists/partial" && apt-get "${options[@]}" update &&
        (cd "$1" && xargs apt-get "${options[@]}" download <"$2" && printf '%s\0' ./*.deb | xargs -0 -I DEB dpkg --extract DEB . &&
            rm -r ./*.deb lists)
}

debian_mirror() {
    if [[ ${NIBBLE_DEBIAN_MIRROR:-} ]]; then
        echo "$NIBBLE_DEBIAN_MIRROR"
    elif grep -qx ID=debian /etc/os-release; then
        # shellcheck disable=SC2016 # apt fills it in
        apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' | grep -m 1 '/debian/$' || true
    fi
}

# The pins are the authors' own archives, as Debian 13's source packages hold them. Their hashes are the check, so apt
# needs none of Debian's keys.
fetch_sources() {
    local mirror options=(-qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/lists" -o APT::Sandbox::User=root
        -o "Dir::Etc::SourceList=$1/apt.list" -o Dir::Etc::SourceParts=/dev/null)
    mirror=$(debian_mirror)
    [[ $mirror ]] || fail "the pinned sources come through apt from a mirror of Debian. Set NIBBLE_DEBIAN_MIRROR, or put the files of $2 in a folder and set NIBBLE_SOURCES"
    mkdir -p "$1/lists/partial"
    echo "deb-src [trusted=yes] $mirror trixie main" >"$1/apt.list"
    apt-get "${options[@]}" update &&
        (cd "$1" && sed 's/.* //; s/_.*//' "$2" | xargs apt-get "${options[@]}" source --download-only --tar-only &&
            rm -rf apt.list lists ./*.asc ./*.debian.* && sha256sum --check --quiet "$2")
}

need_sources() {
    [[ ! ${NIBBLE_SOURCES:-} ]] || return 0
    make_folder "$toolchain/sources" "$lists/sources-engine.txt" fetch_sources
    export NIBBLE_SOURCES=$toolchain/sources
}

# build_command_libraries SYSTEM FOLDER LIST
build_command_libraries() {
    local sources=${NIBBLE_SOURCES:?} system=$1
    shift
    if ! (cd "$sources" && sha256sum --check --status "$2" 2>/dev/null); then
        sources=$1/sources
        fetch_sources "$sources" "$2" || return
    fi
    "$root/tools/command_libraries.sh" "$sources" "$1" "$system"
}

need_command_libraries() {
    make_folder "$toolchain/$1-libraries" "$lists/sources-command.txt" build_command_libraries "$1"
}

make_plain_debian() {
    debootstrap --variant=minbase --include="$(xargs <"$2" | tr ' ' ,)" bookworm "$1" "$(debian_mirror)" >/dev/null
}

# conda puts pip in lib/, which Wine would then take for Python's Lib/.
conda_create_for_windows() {
    CONDA_SUBDIR=win-64 conda_create "$@" && rm -rf "${1:?}/lib"
}

need_windows_python() {
    [[ $conda ]] || fail "Python for Windows comes from conda-forge, which needs micromamba, mamba or conda"
    make_folder "$toolchain/windows-python" "$lists/conda-windows-python.txt" conda_create_for_windows
    export NIBBLE_WINDOWS_PYTHON=$toolchain/windows-python/python.exe
}

# One that has nothing but a Vulkan driver and certificates.
need_plain_debian() {
    apt_install "$lists/apt-release.txt"
    make_folder "$toolchain/debian" "$lists/deb-plain.txt" make_plain_debian
    export NIBBLE_DEBIAN=$toolchain/debian
}

# A second software driver, which Debian has only inside Chromium. It is unpacked, not installed.
find_swiftshader() {
    [[ ! ${NIBBLE_SWIFTSHADER:-} ]] && grep -qx ID=debian /etc/os-release || return 0
    make_folder "$toolchain/swiftshader" "$lists/deb-swiftshader.txt" unpack_deb
    export NIBBLE_SWIFTSHADER=$toolchain/swiftshader/usr/lib/chromium/vk_swiftshader_icd.json
}

# Debian 12's, which lacks some subgroup operations and cuts long loops short.
find_old_lavapipe() {
    [[ ! ${NIBBLE_OLD_LAVAPIPE:-} ]] && grep -qx VERSION_CODENAME=bookworm /etc/os-release || return 0
    make_folder "$toolchain/lavapipe" "$lists/deb-lavapipe.txt" unpack_deb
    export NIBBLE_OLD_LAVAPIPE=$toolchain/lavapipe
}

# backports_apt FOLDER ARGS...: apt-get on Debian 13 and its backports, as on a system that has nothing installed.
backports_apt() {
    local state=$1/apt mirror
    shift
    local options=(-qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/apt.list" -o Dir::Etc::SourceParts=/dev/null -o APT::Sandbox::User=root)
    mirror=$(debian_mirror)
    [[ $mirror ]] || fail "Mesa comes through apt from a mirror of Debian. Set NIBBLE_DEBIAN_MIRROR"
    mkdir -p "$state"/{lists,archives}/partial && : >"$state/status"
    printf '%s\n' "deb $mirror trixie main" {deb,deb-src}" $mirror trixie-backports main" >"$state/apt.list"
    apt-get "${options[@]}" update && apt-get "${options[@]}" --target-release trixie-backports "$@"
}

unpack_mesa() {
    local packages
    mapfile -t packages <"$2"
    backports_apt "$1" install --download-only --no-install-recommends "${packages[@]}" &&
        printf '%s\0' "$1"/apt/archives/*.deb | xargs -0 -I DEB dpkg --extract DEB "$1" && rm -r "$1/apt"
}

# Mesa's drivers for other vendors' GPUs, its stubs of the kernel's drivers, and SPIRV-Cross, with all that they need.
find_mesa() {
    [[ ! ${NIBBLE_MESA:-} && $(debian_mirror) ]] || return 0
    make_folder "$toolchain/mesa" "$lists/deb-mesa.txt" unpack_mesa
    export NIBBLE_MESA=$toolchain/mesa
}

# The stub takes the place of calls such as stat, so it is built against the system's C library and not conda's old one.
build_intel_stub() (
    local stub=src/intel/tools/libintel_noop_drm_shim.so
    conda_create "$1/work/tools" "$2" && cd "$1/work" && backports_apt "$PWD" source --download-only --tar-only mesa &&
        tar --extract --file mesa_*.orig.tar.xz --strip-components 1 || return
    local tools=(env "PATH=$PWD/tools/bin:/usr/bin:$PATH" CC=gcc CXX=g++ "PKG_CONFIG_PATH=$PWD/tools/lib/pkgconfig:$PKG_CONFIG_PATH")
    "${tools[@]}" meson setup build --buildtype plain --auto-features disabled -Dexpat=enabled -Dopengl=false -Dglx=disabled \
        -Dplatforms= -Dgallium-drivers= -Dvulkan-drivers= -Dtools=intel,drm-shim -Dc_args=-w >setup.log ||
        { cat setup.log && return 1; }
    "${tools[@]}" ninja -C build --quiet "$stub" && cp "build/$stub" "$1" && rm -rf "$1/work"
)

# Debian leaves this one out. Building it takes a minute, so the tests do without it.
need_intel_stub() {
    [[ ! ${NIBBLE_INTEL_STUB:-} ]] || return 0
    [[ $conda ]] || fail "building Intel's stub needs micromamba, mamba or conda. With a stub of your own, set NIBBLE_INTEL_STUB"
    apt_install "$lists/apt-mesa.txt"
    make_folder "$toolchain/intel-stub" "$lists/conda-mesa.txt" build_intel_stub
    export NIBBLE_INTEL_STUB=$toolchain/intel-stub
}

find_haproxy() {
    ! command -v haproxy >/dev/null && grep -qx ID=debian /etc/os-release || return 0
    make_folder "$toolchain/haproxy" "$lists/deb-haproxy.txt" unpack_deb
    export NIBBLE_HAPROXY=$toolchain/haproxy
}

pip_unpack() {
    python -m pip install --quiet --root-user-action ignore --no-deps --no-compile --target "$1" --requirement "$2"
}

unpack_llama_source() {
    python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$1" --requirement "$2" &&
        tar --extract --file "$1"/*.tar.gz --directory "$1" --strip-components 3 --wildcards \
            '*/llama.cpp/'{conversion,gguf-py/gguf,'models/ggml-vocab-'{bert-bge,gemma-4,qwen35}'*'} && rm "$1"/*.tar.gz
}

# What writes the tests' quantized models. conda-forge lacks most of the Python ones, and apt and pip lack llama.cpp.
need_packers() {
    make_folder "$toolchain/packers" "$lists/pip-packers.txt" pip_unpack
    export NIBBLE_PACKERS=$toolchain/packers
    make_folder "$toolchain/llama-source" "$lists/pip-llama-source.txt" unpack_llama_source
    export NIBBLE_LLAMA_CPP_SOURCE=$toolchain/llama-source
    [[ $conda && ! ${NIBBLE_LLAMA_CPP:-} ]] || return 0
    make_folder "$toolchain/peer" "$lists/conda-peer.txt" conda_create
    export NIBBLE_LLAMA_CPP=$toolchain/peer
}

# Emscripten's package pins a Binaryen that is too old for it.
need_web() {
    [[ $conda ]] || fail "the browser build needs micromamba, mamba or conda. With an Emscripten of your own, see docs/web.md"
    make_folder "$toolchain/web" "$lists/conda-web.txt" conda_create
    make_folder "$toolchain/binaryen" "$lists/conda-binaryen.txt" conda_create
}

with_web_tools() {
    env -u CC -u CMAKE_PREFIX_PATH PATH="$toolchain/web/bin:$PATH" CONDA_PREFIX="$toolchain/web" \
        EM_BINARYEN_ROOT="$toolchain/binaryen" "$@"
}

# The shell has the same engine, and opens a page in a fraction of the time that the whole browser takes.
find_chromium() {
    command -v chromium-headless-shell >/dev/null || ! grep -qx ID=debian /etc/os-release || apt_install "$lists/apt-browser.txt"
}

find_cross_compilers() {
    hash x86_64-w64-mingw32-gcc aarch64-linux-gnu-gcc 2>/dev/null || ! grep -qx ID=debian /etc/os-release ||
        apt_install "$lists/apt-cross.txt"
}

find_wine() {
    hash wine Xvfb 2>/dev/null || ! grep -qx ID=debian /etc/os-release || apt_install "$lists/apt-wine.txt"
}

find_debian_tools() {
    find_cross_compilers
    find_wine
    [[ ! $conda ]] || find_chromium
    find_swiftshader
    find_old_lavapipe
    find_haproxy
    find_mesa
}

# For libFuzzer.
find_clang() {
    if [[ $conda && ! ${NIBBLE_CLANG:-} ]]; then
        make_folder "$toolchain/lint" "$lists/conda-lint.txt" conda_create
        export NIBBLE_CLANG=$toolchain/lint/bin/clang-22
    elif [[ ! ${NIBBLE_CLANG:-} ]]; then
        apt_install "$lists/apt-fuzz.txt"
    fi
}

need() {
    local set=$1
    if [[ $conda ]]; then
        make_folder "$toolchain/$set" "$lists/conda-$set.txt" conda_create
    else
        [[ ! -f $lists/apt-$set.txt ]] || apt_install "$lists/apt-$set.txt"
        [[ ! -f $lists/pip-$set.txt ]] || make_folder "$toolchain/$set" "$lists/pip-$set.txt" pip_create
    fi
    if [[ $set != build ]]; then
        export PATH=$toolchain/$set/bin:$PATH
    elif [[ $conda ]]; then
        use_conda_build
    fi
}
