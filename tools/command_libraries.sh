#!/usr/bin/env bash
# command_libraries.sh SOURCES PREFIX [windows] builds the libraries that only the command needs, static and with no more
# than it uses, from the archives in SOURCES. PREFIX gets their headers, their pkg-config files and their licences.
set -euo pipefail
sources=$1 prefix=$2
work=$prefix/work
export CC=${CC:-cc} CFLAGS="-O2 -fPIC -ffunction-sections -fdata-sections" MAKEFLAGS=${MAKEFLAGS:--j$(nproc)}
export CPPFLAGS=-I$prefix/include LDFLAGS=-L$prefix/lib PKG_CONFIG_PATH=$prefix/lib/pkgconfig
static=(--prefix="$prefix" --libdir="$prefix/lib" --disable-shared --disable-dependency-tracking)
libraries=(openssl:LICENSE.txt curl:COPYING ncurses:COPYING libedit:COPYING libmicrohttpd:COPYING)
tls=(--with-openssl="$prefix" --with-ca-fallback)
# Windows has TLS, hashes and line editing of its own.
if [[ ${3:-} == windows ]]; then
    CC=x86_64-w64-mingw32-gcc
    static+=(--host=x86_64-w64-mingw32)
    libraries=(curl:COPYING libmicrohttpd:COPYING)
    tls=(--with-schannel)
    mkdir -p "$prefix/licenses"
    cp /usr/share/doc/mingw-w64-common/copyright "$prefix/licenses/mingw-w64.txt" # for its runtime and its threads
fi

# The settings that name a folder name the system's, so that the command uses the certificates and the terminals of the
# machine that it runs on. OpenSSL would also keep its compiler's path, and folders under its prefix, as text.
build_openssl() {
    PATH=$(dirname "$(command -v "$CC")"):$PATH CC=${CC##*/} CPPFLAGS='' LDFLAGS='' \
        ./Configure --prefix=/usr --libdir=lib --openssldir=/etc/ssl no-{shared,module,dso,engine,autoload-config} \
        no-{apps,tests,docs,legacy,quic,dtls,cms,cmp,ct,ts,srp,comp,ml-dsa,slh-dsa,ec2m} \
        no-{aria,bf,camellia,cast,idea,mdc2,rc2,rc4,seed,sm2,sm3,sm4,whirlpool}
    make build_libs
    cp libcrypto.a libssl.a "$prefix/lib"
    cp -r include/openssl "$prefix/include"
    for name in libcrypto libssl openssl; do
        sed "s|=/usr|=$prefix|" "exporters/$name.pc" >"$prefix/lib/pkgconfig/$name.pc"
    done
}

build_curl() {
    ./configure "${static[@]}" "${tls[@]}" --without-{ca-bundle,ca-path} \
        --without-{libpsl,zlib,brotli,zstd,libidn2,nghttp2,librtmp,libgsasl} \
        --disable-{docs,ftp,file,ldap,ldaps,rtsp,dict,telnet,tftp,pop3,imap,smb,smtp,gopher,mqtt,ipfs,websockets,ntlm}
    make -C lib install
    make -C include install
    make install-pkgconfigDATA
}

build_ncurses() {
    ./configure --prefix="$prefix" --disable-widec --enable-overwrite --disable-db-install \
        --without-{shared,debug,cxx,cxx-binding,ada,progs,tests,manpages,gpm} \
        --with-default-terminfo-dir=/usr/share/terminfo --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo
    make -C include install
    make -C ncurses install
}

build_libedit() {
    ./configure "${static[@]}" --disable-examples
    make install
}

# Without HTTPS it may be used under the eCos licence, which allows static linking.
build_libmicrohttpd() {
    ./configure "${static[@]}" --enable-poll --disable-{https,doc,examples,tools,curl,bauth,dauth,httpupgrade,postprocessor}
    make install
}

mkdir -p "$prefix"/{include,lib/pkgconfig,licenses}
for library in "${libraries[@]}"; do
    name=${library%:*}
    echo "Building $name." >&2
    mkdir -p "$work/$name"
    tar --extract --file "$sources/$name"_* --directory "$work/$name" --strip-components 1
    cp "$work/$name/${library#*:}" "$prefix/licenses/$name.txt"
    trap 'tail -n 30 "$work/log.txt" >&2' EXIT
    (cd "$work/$name"; "build_$name") >"$work/log.txt" 2>&1
    trap - EXIT
done
rm -r "$work"
