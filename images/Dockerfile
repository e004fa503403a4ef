ARG BASE=python:3.12-slim

# Sandtower builds this stage by itself first, so that the next one needs no network.
FROM ${BASE} AS programs
# The base may be this very image, when packages are added to it.
USER 0
RUN set -eu; missing=; \
    for name in git make patch; do command -v $name >/dev/null || missing="$missing $name"; done; \
    if [ -n "$missing" ]; then \
        apt-get update -qq --error-on=any; \
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing; \
        apt-get clean; \
        rm -rf /var/lib/apt/lists/*; \
    fi

FROM programs
COPY . /opt/sandtower/

# Sandtower puts wheels in the context when it can, and the build then needs no network.
# A sandbox cannot write here, so bytecode and the font list are made now. matplotlib reads its
# font list only from a writable folder, which in a sandbox starts empty: sed gives it a fixed one.
RUN set -eu; cd /opt/sandtower; \
    if [ -d wheels ]; then source="--no-index --find-links wheels"; else source="--retries 2"; fi; \
    python -m pip install --no-cache-dir --disable-pip-version-check --root-user-action=ignore \
        --progress-bar off --no-compile $source -r requirements.txt; \
    rm -rf wheels; \
    site=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))'); \
    rm -rf "$site/pandas/tests" "$site/matplotlib/tests"; \
    sed -i 's|mpl.get_cachedir(), f"fontlist|"/opt/sandtower", f"fontlist|' \
        "$site/matplotlib/font_manager.py"; \
    python -m compileall -q -j 0 -x '/tests?/' "$site" \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" || true; \
    MPLCONFIGDIR=/tmp/matplotlib python -c 'import matplotlib.pyplot, openpyxl, pandas'; \
    rm -rf /tmp/matplotlib; \
    git config --system user.name Sandbox; \
    git config --system user.email sandbox@sandtower.invalid; \
    git config --system init.defaultBranch main; \
    git config --system safe.directory '*'; \
    if ! id sandbox >/dev/null 2>&1; then \
        groupadd --gid 10001 sandbox; \
        useradd --uid 10001 --gid 10001 --no-log-init --home-dir /tmp --shell /bin/bash sandbox; \
        install -d -o 10001 -g 10001 /workspace; \
    fi

ENV LANG=C.UTF-8 MPLBACKEND=Agg MPLCONFIGDIR=/tmp/.matplotlib PIP_DISABLE_PIP_VERSION_CHECK=1
USER 10001:10001
