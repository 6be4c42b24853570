# From the root of a checkout: docker build -f deploy/Dockerfile -t envv .
FROM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY bin bin
COPY scripts scripts
COPY src src
RUN node scripts/build.js
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund

# Debian, because libsodium's prebuilt module needs glibc.
FROM node:24-slim
WORKDIR /app
COPY package.json LICENSE ./
COPY bin bin
COPY --from=build /src/node_modules node_modules
COPY --from=build /src/dist dist
USER 1000:1000
EXPOSE 8443
ENTRYPOINT ["node", "/app/bin/envv.js"]
CMD ["webhook"]
