# One host: a scheduler, a worker for each GPU, and CPU workers beside them. See README.md.
# In each container, eth0 is the project's own network.
name: topsig

x-common: &common
  image: topsig:cuda
  pull_policy: never
  init: true
  user: ${TOPSIG_USER:?Set TOPSIG_USER to your UID:GID, so that the stores are yours}
  environment:
    DASK_CONFIG: /etc/topsig/tls.yaml
  volumes:
    - type: bind
      source: ${TOPSIG_INPUT:?Set TOPSIG_INPUT to the folder of sequences}
      target: /data
      read_only: true
    - type: bind
      source: ${TOPSIG_STORES:?Set TOPSIG_STORES to the folder that will hold stores}
      target: /stores
    - type: bind
      source: ${TOPSIG_TLS:?Set TOPSIG_TLS to the folder with tls.crt and tls.key}
      target: /run/tls
      read_only: true

services:
  scheduler:
    <<: *common
    hostname: scheduler
    command: dask scheduler --protocol tls --host scheduler --port 8786 --dashboard-address scheduler:8787
    ports:
      - 127.0.0.1:8787:8787

  gpu:
    <<: *common
    depends_on: [scheduler]
    restart: on-failure
    command: >-
      dask cuda worker tls://scheduler:8786 --interface eth0 --dashboard-address 127.0.0.1:0
      --nthreads ${TOPSIG_GPU_THREADS:-2}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  cpu:
    <<: *common
    depends_on: [scheduler]
    restart: on-failure
    command: >-
      dask worker tls://scheduler:8786 --interface eth0 --dashboard-address 127.0.0.1:0
      --nworkers ${TOPSIG_CPU_WORKERS:-4} --nthreads 1

  # Not started by `up`. It is for `docker compose run --rm topsig ...`.
  topsig:
    <<: *common
    profiles: [client]
    entrypoint: [topsig]
