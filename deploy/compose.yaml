# One server, with its log, files and sandboxes in one volume. See README.md.
name: corral

services:
  corral:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 40s
    ports:
      - 127.0.0.1:8420:8420
    env_file: .env
    environment:
      CORRAL_CONFIG: /etc/corral.toml
      CORRAL_API_KEY: ${CORRAL_API_KEY:?put it in deploy/.env}
    volumes:
      - data:/data
      - ./corral.toml:/etc/corral.toml:ro
    cap_drop: [ALL]
    # bubblewrap needs these three to make namespaces. It then confines each sandbox more tightly than they would.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges

volumes:
  data:
