FROM node:24-slim AS build
WORKDIR /app
COPY . .
# npm ci builds dist/.
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY config/starter.yaml config/
COPY config/compose/gateway.yaml /etc/causeway/causeway.yaml
RUN chmod +x dist/cli/main.js \
  && ln -s /app/dist/cli/main.js /usr/local/bin/causeway \
  && install -d -o node -g node -m 700 /var/lib/causeway

USER node
# Every command reads causeway.yaml from the working directory.
WORKDIR /etc/causeway
VOLUME /var/lib/causeway
EXPOSE 1883 5672 9672
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9672/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["causeway"]
CMD ["start"]
