#!/bin/sh
# Fetches the servers that the tests start, into .servers/. Nothing is installed on the system, so no service starts.
# Where one cannot be had, its tests skip with the reason; under CI=true they fail.
cd "$(dirname "$0")/.." || exit
servers=$PWD/.servers
PATH=$servers/sbin:$servers/debian/usr/sbin:$servers/debian/usr/bin:$PATH:/usr/sbin

# Debian 12's Mosquitto 2.0.11 ignores the in-flight window, which hides dropped messages.
if [ ! -x "$servers/sbin/mosquitto" ] && command -v micromamba >/dev/null; then
    rm -rf "$servers"
    micromamba create -q -y -p "$servers" --override-channels -c conda-forge 'mosquitto>=2.0.20' >/dev/null
fi

# Unpacks Debian's package, and the libraries that this machine lacks, using package lists of our own.
unpack() {
    apt="apt-get -qq -o Dir::State::Lists=$servers/apt/lists -o Dir::Cache=$servers/apt -o Debug::NoLocking=1"
    apt="$apt -o APT::Sandbox::User=$(id -un)"
    if [ ! -d "$servers/apt" ]; then
        mkdir -p "$servers/apt/lists/partial" "$servers/apt/archives/partial" && $apt update
    fi
    $apt install -y --download-only --reinstall --no-install-recommends "$1" >/dev/null || return
    for archive in "$servers"/apt/archives/*.deb; do
        dpkg-deb -x "$archive" "$servers/debian"
    done
}

for pair in mosquitto:mosquitto influxd:influxdb victoria-metrics:victoria-metrics; do
    program=${pair%:*} package=${pair#*:}
    command -v "$program" >/dev/null && continue
    { command -v apt-get >/dev/null && unpack "$package"; } ||
        echo "could not fetch $program; install $package to run the tests that need it" >&2
done
rm -rf "$servers/apt"
