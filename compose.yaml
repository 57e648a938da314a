# Two replicas on one S3 store, with two Dask workers for their jobs. See docs/deployment.md.
#   SHRINKD_API_KEYS=... STORE_SECRET=... docker compose up --build

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: shrinkd
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?Set STORE_SECRET to a long random text}

x-store: &store
  <<: *store-keys
  AWS_ENDPOINT_URL: http://store:8333
  AWS_EC2_METADATA_DISABLED: "true"
  SHRINKD_STORE: s3://shrinkd

x-image: &image
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  networks: [private]

services:
  replica:
    <<: *image
    scale: 2
    environment:
      <<: *store
      SHRINKD_API_KEYS: ${SHRINKD_API_KEYS:?Set SHRINKD_API_KEYS}
      SHRINKD_SCHEDULER: tcp://scheduler:8786
    ports: ["127.0.0.1:8000-8001:8000"]
    networks: [default, private]
    stop_grace_period: 35s
    depends_on: [store, scheduler]

  scheduler:
    <<: *image
    command: dask scheduler --port 8786 --no-dashboard
    healthcheck: {disable: true}

  worker:
    <<: *image
    scale: 2
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard
    environment: *store
    healthcheck: {disable: true}
    depends_on: [store, scheduler]

  store:
    image: chrislusf/seaweedfs:4.18
    command: server -s3 -dir=/data -ip=store -master.telemetry=false
    environment: *store-keys
    volumes: ["store:/data"]
    networks: [private]
    restart: unless-stopped

networks:
  # Dask and SeaweedFS's own ports trust whoever reaches them.
  private: {internal: true}

volumes:
  store:
