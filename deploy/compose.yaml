name: nightjar

services:
  nightjar:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    ports:
      - 127.0.0.1:7878:7878
    volumes:
      - home:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local
      options: { max-size: 5m, max-file: "2" }

volumes:
  home:
