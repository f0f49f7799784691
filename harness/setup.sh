# Installs the engines under target/tools and puts their Python on the PATH.
# Source it from the repository's root. With `jvm`, it adds Spark and Trino.

tools=${AMORO_TOOLS:-$PWD/target/tools}

debian_packages() {
    local as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

command -v pg_ctl >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/pg_ctl' >/dev/null ||
    debian_packages postgresql
[ -x /usr/bin/time ] || debian_packages time

[ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
export PATH="$tools/venv/bin:$PATH"
pip install --quiet -r harness/requirements.txt

if [ "${1:-}" = jvm ]; then
    command -v java >/dev/null || debian_packages openjdk-17-jre-headless
    pip install --quiet -r harness/requirements-jvm.txt
    if [ ! -d "$tools/trino/opt/trino-server" ]; then
        command -v micromamba >/dev/null || { echo "Trino needs micromamba; install it" >&2; exit 1; }
        micromamba create --yes --quiet --prefix "$tools/trino" --channel conda-forge trino-server=434
    fi
fi
