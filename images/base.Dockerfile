# Stands in for python:3.12-slim where no registry answers. bootstrap.sh makes the context:
# Debian's packages, and their files unpacked so that dpkg can run.
FROM scratch AS installed
COPY root/ /
COPY debs/ /debs/
# dpkg installs in the order given, and the first few are what the others' scripts assume.
RUN set -eu; export DEBIAN_FRONTEND=noninteractive; \
    ln -sf mawk /usr/bin/awk; \
    touch /var/lib/dpkg/status; \
    for first in base-passwd base-files dpkg libc6 perl-base mawk debconf; do \
        dpkg --force-depends --force-unsafe-io --install /debs/"$first"_*.deb; \
    done; \
    dpkg --force-depends --force-unsafe-io --skip-same-version --unpack /debs/*.deb; \
    dpkg --force-unsafe-io --configure --pending; \
    chmod 1777 /tmp /var/tmp; \
    rm -rf /debs /usr/lib/python3*/EXTERNALLY-MANAGED /usr/share/locale/* /usr/share/man/*

FROM scratch
COPY --from=installed / /
ENV LANG=C.UTF-8
