ARG BASE=python:3.12-slim

# Sandtower builds this stage by itself first, so that the next one needs no network.
FROM ${BASE} AS programs
# The base may be this very image, when packages are added to it.
USER 0
# The font is pinned by its file, which is the same in the packages of Debian 12 and 13.
RUN set -eu; missing=; \
    font=/usr/share/fonts/truetype/wqy/wqy-microhei.ttc; \
    sum=2420e8078af796b19a3f6ef13de527a1a91c1e7171eea115926c614ced1009b3; \
    for name in git make patch; do command -v $name >/dev/null || missing="$missing $name"; done; \
    [ -f $font ] || missing="$missing fonts-wqy-microhei"; \
    if [ -n "$missing" ]; then \
        apt-get update -qq --error-on=any; \
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing; \
        apt-get clean; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    echo "$sum  $font" | sha256sum --check --status || \
        { echo "ERROR: $font does not have the pinned checksum"; exit 1; }

FROM programs
# Without the last, each process that imports pandas starts a thread for an allocator not in use.
ENV LANG=C.UTF-8 MPLBACKEND=Agg MPLCONFIGDIR=/tmp/.matplotlib PIP_DISABLE_PIP_VERSION_CHECK=1 \
    JE_ARROW_MALLOC_CONF=background_thread:false
COPY . /opt/sandtower/

# Sandtower puts wheels in the context when it can, and the build then needs no network.
RUN set -eu; \
    python /opt/sandtower/install.py; \
    git config --system user.name Sandbox; \
    git config --system user.email sandbox@sandtower.invalid; \
    git config --system init.defaultBranch main; \
    git config --system safe.directory '*'; \
    if ! id sandbox >/dev/null 2>&1; then \
        groupadd --gid 10001 sandbox; \
        useradd --uid 10001 --gid 10001 --no-log-init --home-dir /tmp --shell /bin/bash sandbox; \
        install -d -o 10001 -g 10001 /workspace; \
    fi

USER 10001:10001
