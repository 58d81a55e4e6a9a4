# docs/running.md says how to run this.

FROM node:24-trixie-slim AS node

FROM python:3.14-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/laneway \
    && /opt/laneway/bin/pip install --no-cache-dir --constraint constraints.txt '.[matrix,postgres]'

FROM python:3.14-slim-trixie
# PostgreSQL's client makes backups, also the one before an upgrade.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl git git-crypt git-lfs \
        openssh-client postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --home-dir /var/lib/laneway laneway

COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
# The npm packages of the agents that you use, with spaces between them.
ARG AGENTS="@agentclientprotocol/claude-agent-acp@0.117.1"
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && if [ -n "$AGENTS" ]; then npm install --global $AGENTS && npm cache clean --force; fi

COPY --from=build /opt/laneway /opt/laneway
RUN ln -s /opt/laneway/bin/laneway /usr/local/bin/laneway

USER laneway
WORKDIR /var/lib/laneway
ENV LANEWAY_CONFIG=/var/lib/laneway/.config/laneway/laneway.toml
# The config, the secrets, the database, the workspaces and the agents' logins.
VOLUME /var/lib/laneway
EXPOSE 7677
# tini reaps what agents leave behind, and passes SIGTERM and SIGHUP to the gateway alone.
ENTRYPOINT ["tini", "--", "laneway"]
CMD ["serve"]
