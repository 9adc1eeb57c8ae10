# docker compose up serves clients on this machine, and no other.
services:
  rmq:
    build: .
    # For remoting clients in other containers, advertise the service's name instead.
    command: ["--advertise", "127.0.0.1"]
    ports:
      - 127.0.0.1:9876:9876
      - 127.0.0.1:10911:10911
      - 127.0.0.1:10909:10909
      - 127.0.0.1:8081:8081
    volumes:
      - data:/data

volumes:
  data:
