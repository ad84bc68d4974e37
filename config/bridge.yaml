# yaml-language-server: $schema=causeway.schema.json
# A fleet that talks to a broker of its own. Causeway subscribes there, queues what arrives, and sends commands back.
dataDir: ../data/bridge

# The other broker may be on this machine, so the gateway opens no MQTT port.
listeners: [amqp://127.0.0.1:5672, http://127.0.0.1:9672]

bridges:
  plant:
    url: mqtt://127.0.0.1:1883
    # username: gateway
    # password: ${env.PLANT_PASSWORD}
    subscribe: [factory/+/telemetry, factory/+/alarm]

queues:
  readings:
    maxLength: 1000000
    retry: { delay: 1s, maxDelay: 1m }
    deliveryLimit: 10
    bindings:
      - { exchange: amq.topic, filter: factory/+/telemetry }
  alarms:
    maxPriority: 10
    bindings:
      - { exchange: amq.topic, filter: factory/+/alarm }
  setpoints: # publish to amq.direct with the key setpoint, and the header machine
    messageTtl: 5m
    bindings:
      - { exchange: amq.direct, key: setpoint }

rules:
  - name: readings
    from: plant
    topic: factory/+machine/telemetry
    headers:
      machine: ${machine}

  - name: alarms
    from: plant
    topic: factory/+machine/alarm
    priority: ${payload.severity}

downlink:
  - name: setpoints
    queue: setpoints
    to: plant
    topic: factory/${headers.machine}/set

tests:
  - from: plant
    topic: factory/press-1/telemetry
    payload: { bar: 180 }
    queues: [readings]
  - from: plant
    topic: factory/press-1/alarm
    payload: { severity: 9 }
    queues: [alarms]
    priority: 9
