# NEARFIELD_PASSWORD=… NEARFIELD_DATA=/some/folder docker compose -f docker/compose.yaml up
# Add `--profile gpu` for a GPU worker. Sign in at http://127.0.0.1:4200/v2/ as nearfield:PASSWORD.
name: nearfield

x-cpu: &cpu
  image: nearfield:cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu, args: [TORCH_INDEX]}

x-client: &client
  PREFECT_API_URL: http://server:4200/api
  PREFECT_API_AUTH_STRING: &auth nearfield:${NEARFIELD_PASSWORD:?set NEARFIELD_PASSWORD}
  PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
  PREFECT_WORKER_WEBSERVER_PORT: "8080"

x-checks: &checks {interval: 10s, timeout: 5s, retries: 6, start_period: 120s}

x-worker: &worker
  environment: *client
  init: true
  restart: unless-stopped
  volumes: ["${NEARFIELD_DATA:-data}:/data"]
  depends_on:
    deploy: {condition: service_completed_successfully}
  healthcheck:
    <<: *checks
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"]

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: &password ${NEARFIELD_PASSWORD:?set NEARFIELD_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, prefect]

  server:
    <<: *cpu
    command: [prefect, server, start]
    restart: unless-stopped
    environment:
      PREFECT_SERVER_API_HOST: 0.0.0.0  # inside its container; the port below is on loopback
      PREFECT_SERVER_API_PORT: "4200"
      PREFECT_SERVER_API_AUTH_STRING: *auth
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/nearfield/ui
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: database
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *password
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]

  deploy:
    <<: *cpu
    command:
      - sh
      - -c
      - >-
        nearfield server prepare &&
        prefect --no-prompt deploy --all --prefect-file /opt/nearfield/deployments/prefect.yaml
    environment: *client
    depends_on:
      server: {condition: service_healthy}

  cpu-worker:
    <<: [*cpu, *worker]
    command: [prefect, worker, start, --pool, nearfield-cpu, --type, process, --with-healthcheck]

  gpu-worker:
    <<: *worker
    image: nearfield:cuda
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    command: [prefect, worker, start, --pool, nearfield-gpu, --type, process, --with-healthcheck, --limit, "1"]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  data:
  database:
