# `docker compose up` serves on http://127.0.0.1:8000. docs/deployment.md describes the cluster profile.
x-container: &container
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-dask: &dask
  <<: *container
  profiles: [cluster]
  networks: [cluster]
  healthcheck:
    disable: true

# A host folder if the variable names one, and otherwise an empty volume.
x-catalogue: &catalogue ${GLMSERVE_CATALOGUE_DIR:-catalogue}:/catalogue:ro

services:
  glmserve:
    <<: *container
    ports: ["127.0.0.1:${GLMSERVE_PORT:-8000}:8000"]
    environment:
      # Safe while the port is published on loopback alone. To publish it further, set the key.
      GLMSERVE_ALLOW_NO_KEY: "true"
      GLMSERVE_API_KEY: ${GLMSERVE_API_KEY:-}
      GLMSERVE_ALLOWED_HOSTS: glmserve
      GLMSERVE_CATALOGUE_DIR: /catalogue
      GLMSERVE_SCHEDULER: ${GLMSERVE_SCHEDULER:-}
    volumes: ["data:/data", *catalogue]
    networks: [default, cluster]
    stop_grace_period: 310s

  scheduler:
    <<: *dask
    command: dask scheduler --port 8786 --no-dashboard

  worker:
    <<: *dask
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard --memory-limit ${WORKER_MEMORY:-4GiB}
    volumes: [*catalogue]
    depends_on: [scheduler]
    deploy:
      replicas: 2

networks:
  # Whoever reaches a Dask port can run code there, so this network has no way in or out.
  cluster:
    internal: true

volumes:
  data:
  catalogue:
