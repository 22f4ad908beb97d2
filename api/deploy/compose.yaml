# A market on PostgreSQL, behind Caddy for TLS. docs/deploying.md has the steps.
name: restake

x-service: &service
  restart: unless-stopped
  logging: { driver: json-file, options: { max-size: 20m, max-file: "5" } }

services:
  proxy:
    <<: *service
    image: caddy:2
    environment:
      RESTAKE_DOMAIN: ${RESTAKE_DOMAIN:?Put the market's host name in .env}
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    networks:
      front: { ipv4_address: 172.30.84.2 }

  market:
    <<: *service
    build:
      context: ../..
      dockerfile: api/deploy/Dockerfile
      args:
        TORCH_FLAGS: ${TORCH_FLAGS:-}
    environment:
      RESTAKE_PUBLIC_URL: https://${RESTAKE_DOMAIN}
      RESTAKE_URL: http://127.0.0.1:8400 # For `restake admin`, beside the server.
      RESTAKE_DATABASE: postgresql://restake@database/restake
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put a password for the database in .env}
      RESTAKE_TRUSTED_PROXIES: 172.30.84.2
      RESTAKE_METRICS_READERS: 127.0.0.1,172.30.84.128/25
    volumes:
      - settings:/market
    networks: [front, back]
    depends_on:
      database: { condition: service_healthy }
    init: true
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  database:
    <<: *service
    image: postgres:15
    environment:
      POSTGRES_USER: restake
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [back]
    shm_size: 256m
    healthcheck:
      # Over TCP, which the image opens only once it has made the database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, restake]
      interval: 3s
      retries: 20

networks:
  front:
    ipam:
      config:
        - { subnet: 172.30.84.0/24, ip_range: 172.30.84.128/25, gateway: 172.30.84.1 }
  back:
    internal: true

volumes:
  certificates:
  database:
  settings:
