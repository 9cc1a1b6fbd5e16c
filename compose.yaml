# docs/deployment.md shows how to use it.
name: crosslens

x-crosslens: &crosslens
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-pictures: &pictures
  type: bind
  source: ${PICTURES:?set PICTURES to a folder of pictures}
  target: /photos
  read_only: true

services:
  # Brings the collection up to date, and the first time fetches the model. It then exits.
  index:
    <<: *crosslens
    command: [index, /photos, photos]
    tmpfs: [/tmp]
    volumes: [*pictures, "collections:/collections", "cache:/cache"]

  serve:
    <<: *crosslens
    command: [serve, photos]
    depends_on:
      index: {condition: service_completed_successfully}
    environment:
      CROSSLENS_API_KEY: ${CROSSLENS_API_KEY:?set CROSSLENS_API_KEY to a secret}
      CROSSLENS_WRITE_KEY: ${CROSSLENS_WRITE_KEY:-}
    # For a TLS proxy on this machine.
    ports: ["127.0.0.1:8000:8000"]
    # Previews come from the pictures. They and videos' copies are kept in /tmp.
    volumes: [*pictures, "collections:/collections", "cache:/cache", /tmp]
    restart: unless-stopped
    stop_grace_period: 70s

volumes:
  collections:
  cache:
