# Each of the gateways behind HAProxy. The queues are on RabbitMQ, and backends connect there.
listeners:
  # Only HAProxy reaches this port, from the private network of the containers.
  - { url: mqtt://0.0.0.0:1883, proxyProtocol: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16] }
  - http://0.0.0.0:9672

dataDir: /var/lib/causeway

upstream:
  urls: [amqp://rabbitmq:5672]
  username: backend
  password: ${env.BACKEND_PASSWORD}
  gatewayId: ${env.GATEWAY_ID}

exchanges:
  telemetry: { type: topic }
  commands: { type: topic }

queues:
  readings:
    type: quorum
    bindings:
      - { exchange: telemetry, filter: "site/#" }
  outgoing:
    type: quorum
    messageTtl: 1h
    bindings:
      - { exchange: commands, filter: "cmd/#" }

rules:
  - { name: telemetry, topic: "site/#", exchange: telemetry }

downlink:
  - { name: commands, queue: outgoing }

auth:
  users:
    device: { password: "${env.DEVICE_PASSWORD}", role: device }
    admin: { password: "${env.ADMIN_PASSWORD}", role: operator }
  roles:
    device:
      publish: ["site/#"]
      subscribe: ["cmd/#"]
    operator:
      admin: true
