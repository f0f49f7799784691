# Installs the engines under target/tools and puts their Python on the PATH.
# Source it from the repository's root. With `venv`, it installs Python packages alone. With `jvm`,
# it adds Spark, Trino, Java Paimon, Java Hudi, the S3 servers, the brokers, Airflow and Chromium.

tools=${AMORO_TOOLS:-$PWD/target/tools}
export AMORO_CORPUS=${AMORO_CORPUS:-$PWD/../shared/corpus}

debian_packages() {
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

conda_packages() {
    [ -d "$tools/$1/bin" ] && return
    command -v micromamba >/dev/null || { echo "$2 needs micromamba; install it" >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"
}

# With the features of the test build, so that nothing else is compiled again.
build_python_module() {
    cargo build --locked --workspace --lib --test command
    cp --remove-destination "${CARGO_TARGET_DIR:-target}/debug/libamoro_python.so" \
        amoro-python/python/amoro/_native.abi3.so
}

[ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
export PATH="$tools/venv/bin:$PATH"
pip install --quiet -r harness/requirements.txt
[ "${1:-}" != venv ] || return 0

command -v pg_ctl >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/pg_ctl' >/dev/null ||
    debian_packages postgresql
[ -x /usr/bin/time ] || debian_packages time
command -v jq >/dev/null || debian_packages jq
command -v valgrind >/dev/null || debian_packages valgrind
# Debian 13's, from this machine's mirror. That of Debian 12 faults the word "summary" in Amoro's names.
[ -x "$tools/promtool/usr/bin/promtool" ] || (
    mkdir -p "$tools/promtool" && cd "$tools/promtool"
    mirror=$(apt-get update --print-uris | grep -o "[a-z]*://[^ ']*/debian/dists/" | sed -n '1s|dists/$||p')
    curl -sSfo index.xz "${mirror}dists/trixie/main/binary-$(dpkg --print-architecture)/Packages.xz"
    curl -sSfo promtool.deb "$mirror$(xz -dc index.xz | sed -n 's|^Filename: \(.*/promtool_.*\)|\1|p')"
    dpkg-deb --extract promtool.deb .
)

[ -x "$tools/pypaimon/bin/pip" ] || python3 -m venv "$tools/pypaimon"
"$tools/pypaimon/bin/pip" install --quiet -r harness/requirements-pypaimon.txt

if [ "${1:-}" = jvm ]; then
    command -v javac >/dev/null || debian_packages openjdk-17-jdk-headless
    pip install --quiet -r harness/requirements-jvm.txt
    command -v chromium >/dev/null || debian_packages chromium
    pip install --quiet -r harness/requirements-browser.txt
    [ -x "$tools/spark4/bin/pip" ] || python3 -m venv "$tools/spark4"
    "$tools/spark4/bin/pip" install --quiet -r harness/requirements.txt -r harness/requirements-spark.txt
    [ -x "$tools/airflow/bin/pip" ] || python3 -m venv "$tools/airflow"
    "$tools/airflow/bin/pip" install --quiet -r harness/requirements-airflow.txt
    # This old release carries Java Paimon 0.9.
    [ -d "$tools/paimon/pypaimon/jars" ] ||
        pip install --quiet --no-deps --use-pep517 --target "$tools/paimon" pypaimon==0.2.0
    conda_packages trino trino-server=434
    # It carries Java Hudi 0.13.1 and Kafka 2.3.1.
    conda_packages presto presto-server=0.284
    conda_packages stores minio-server seaweedfs=4.18
fi
